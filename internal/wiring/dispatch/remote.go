package dispatch

import (
	"context"
	"time"

	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Cluster is the other processes whose devices an engine uses.
type Cluster interface {
	// NewTeam takes the task of each rank, which is nil for this process.
	NewTeam(ranks []Task) (Team, error)
}

// A Team is ranks in several tasks that meet in rounds.
type Team interface {
	// Round returns this process's side of a round, whose key is used once.
	Round(key string) groups.Scope
}

// A Task is one process, for as long as one connection to it lasts. It holds only
// tensors that never change: variables are kept by the engine that made them.
// No method waits for the network.
type Task interface {
	// Name is such as /job:worker/replica:0/task:1.
	Name() string
	// Devices lists short names.
	Devices() []string
	// Err returns why the task's tensors are gone, or nil.
	Err() error

	// Send returns the order's number, and its outputs, which later orders can
	// name at once. Unless Send fails or Cancel comes first, receipt is called once.
	Send(o *Order, receipt Receipt) (id uint64, outputs []*Remote, err error)
	// Supply gives an order an input that was zero.
	Supply(id uint64, input int, in Input)
	// Cancel withdraws an order, unless it has ended.
	Cancel(id uint64, cause error)
	// Fetch brings a finished tensor here, and calls done once.
	Fetch(ctx context.Context, in Input, done func(*tensor.Tensor, error))
}

// A Receipt hears how an order ended.
type Receipt interface {
	// Receive gets the outputs' types and shapes, or an error.
	Receive(outputs []ops.Spec, err error)
}

// An Order is one replica's share of an op.
type Order struct {
	Device     string
	Op         *ops.Op
	Attrs      ops.Attrs
	Lane       uint64
	Deadline   time.Time
	Rank, Size int
	Team       Team // set for a collective among several replicas, with Key
	Key        string
	Inputs     []Input
	Outputs    int
}

// An Input is a tensor here, or one in a task.
type Input struct {
	Tensor *tensor.Tensor
	Remote *Remote
	Spec   ops.Spec // of a Remote; needed unless the order's own task holds it
}

// A Remote is a tensor in a task, which keeps it until the Remote is garbage.
type Remote struct {
	Task Task
	ID   uint64
}

// An Ahead is a job that goes to other processes before its inputs exist, so that
// a chain of ops costs no round trip each. It still needs SetInput, and then
// Start, Cancel or Abandon.
type Ahead interface {
	// Expect says that an input will be an output of a job that has not ended.
	Expect(input int, producer Job, output int)
	// Send follows every Expect, and SetInput for the inputs that exist.
	Send()
}
