package dispatch

import (
	"context"
	"errors"
	"strconv"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Function is the Body of an op of kind opcore.Function. It reaches a stream
// as one op. The stream asks it for a Plan, and issues the plan's steps:
// programs, each of which is many nodes on one device, and the ops that no
// program can hold.
type Function interface {
	// Inline issues the nodes to d one by one, as they were traced.
	Inline(d ops.Dispatcher, call ops.Call) []ops.Handle
	// Plan divides the nodes among devices, for a call that has been checked.
	Plan(r DryRun, call ops.Call) (*Plan, error)
	// Collectives describes the nodes that may be rounds between processes.
	Collectives() *Collectives
	// CheckArgument returns why the value that holder has cannot be input i.
	CheckArgument(i int, holder Device, v Value) error
}

// Collectives is all that the other processes may wait for in a call.
type Collectives struct {
	// Unnamed counts those that meet by their order in the function.
	Unnamed int
	// Keys lists the key of each that a user has named. Those go alone.
	Keys []string
	// Gradients lists, sorted, the series of each backward pass that was traced.
	Gradients []string
}

// FunctionOf returns the function that op calls, or nil.
func FunctionOf(op *ops.Op) Function {
	if op == nil {
		return nil
	}
	f, _ := opsInside.Traits(op).Body.(Function)
	return f
}

// A DryRun places ops as a stream would, and runs none. Its handles are
// Results, which can be waited for only if they have no Holder.
type DryRun interface {
	ops.Dispatcher
	// Home returns where a call would run if it were one op, and whether the
	// caller named that device.
	Home(call ops.Call) (home Device, named bool, err error)
	// HasReplicas reports whether an op on d has more than one instance.
	HasReplicas(d Device) bool
	// Bound reports whether the stream's replicas span processes.
	Bound() bool
}

// A Plan numbers values from 0: the call's inputs, then each step's outputs.
type Plan struct {
	Home   Device
	Steps  []Step
	Values int
	// Ends lists the results, and then a value of each step that nothing else
	// waits for.
	Ends []int
	// Varies tells what each result varies along.
	Varies []opcore.Varies
}

// A Step is a call whose inputs are given by number.
type Step struct {
	Call   ops.Call
	Inputs []int
	// Rounds lists the step's rounds between processes, but for a named one.
	Rounds []RoundID
	// Layout is that of a gradient's collective that goes alone.
	Layout string
	// Site is where an op that goes alone was traced, if that is known.
	Site *opcore.Site
}

// A RoundID tells apart the rounds of one call.
type RoundID struct {
	Gradient bool // a tape issued it
	Number   int  // counts those of its sort, from 0
}

// Of returns the span of one round in the call that s is the span of.
func (s Span) Of(id RoundID) *Span {
	if id.Gradient {
		s.Key = s.Gradient
	} else if s.Key == "" { // a user's optimizer has issued a gradient's collective afresh
		s.Key = s.Gradient + " unnamed"
	}
	s.Key += " round " + strconv.Itoa(id.Number)
	return &s
}

// A Host is a device that can say what it is made of. Any other gets a
// function op by op.
type Host interface {
	// RunsPrograms reports whether it takes ops of kind opcore.Program.
	RunsPrograms() bool
	// ReplicaType returns the type of its replicas, or its own if they differ.
	ReplicaType() string
}

// A Program is the Body of an op of kind opcore.Program.
type Program interface {
	// Rounds lists the collectives, in the order in which they run.
	Rounds() []Round
	// Levels holds an op for each level by which other steps count replicas.
	Levels() []ops.Call
	// Short reports whether the whole program is quick enough for a sender.
	Short() bool
	// Begin returns the state of one replica's run.
	Begin(input func(i int) *tensor.Tensor) Frame
}

// A Round is a collective op that the device runs for a program.
type Round struct {
	Node string
	ID   RoundID
	// Labels says what a gradient's round belongs to: one for each merged tensor.
	Labels []string
	Call   ops.Call
	Traits *opcore.Traits
}

// A Replica is where a frame runs.
type Replica interface {
	// Rank returns its place among the replicas that Levels()[level-1] spans,
	// or for 0 among all.
	Rank(level int) (rank, replicas int)
	// Live reports whether the program should go on.
	Live() bool
	// TurnIsOver reports whether the program should pause for other streams. Helpers may ask too.
	TurnIsOver() bool
	// Enter says that op is about to run, and returns the spare cores for it.
	Enter(op *ops.Op) *cores.Pool
	// Budget returns its engine's limit on memory, or nil.
	Budget() *dense.Budget
}

// ErrPaused is no failure: the next Advance goes on where this one stopped.
var ErrPaused = errors.New("the program has paused")

// A Frame is for one goroutine at a time. One that fails is simply dropped.
type Frame interface {
	// Advance runs to the next round, and returns its input. At the end of the
	// program it returns nil. It gives ErrPaused only after some progress.
	Advance(ctx context.Context, r Replica) (roundInput *tensor.Tensor, err error)
	// Allocator gives the memory for the output of that round.
	dense.Allocator
	// Resume takes the output of that round.
	Resume(output *tensor.Tensor)
	// End hands over the outputs. Nothing may use the frame afterwards.
	End(output func(i int, t *tensor.Tensor))
}
