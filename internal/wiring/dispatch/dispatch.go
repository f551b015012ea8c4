// Package dispatch is all that the scheduler and the engine know of devices:
// somewhere to send an op. A device in another process fits behind it too, for
// values are opaque, and a job is made at issue, before its inputs exist.
package dispatch

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// opsInside is the side of package ops that only this module sees.
var opsInside = ops.Internal(seal.Key{})

// A Set is the devices of one engine.
type Set interface {
	// Find takes a full or a short name.
	Find(name string) (Device, error)
	// Names lists the full names, in the order of creation.
	Names() []string
	// Snapshot describes the devices, in that order.
	Snapshot() []snapshot.Device
	// Place picks the device of a checked call, whose inputs are Results.
	// asked is the device that the caller named, or nil.
	Place(kind opcore.Kind, attrs ops.Attrs, inputs []ops.Handle, asked Device) (Device, error)
	// AddParallel returns the full name of a new parallel device.
	AddParallel(members []string) (string, error)
	// Leaves lists the short names of this process's CPUs and custom devices.
	Leaves() []string
	// Attach makes the remote devices those of tasks, and names this process self.
	// An engine has one cluster at a time.
	Attach(cluster Cluster, self string, tasks []Task) error
	// Detach forgets the names of the remote devices, if cluster is the attached one.
	Detach(cluster Cluster)
	// Close stops the devices, waits for their kernels, and releases custom ones.
	Close() error
}

// A Value is immutable, and only the device that holds it knows its form. A
// CPU holds *tensor.Tensor.
type Value any

// A Device runs jobs and holds values.
type Device interface {
	// Name returns the full name.
	Name() string
	// Takes reports whether a job here can use as it is an input that from
	// holds. If not, the input must be exported first.
	Takes(kind opcore.Kind, input int, from Device) bool
	// Holder returns the device that holds an output of a job here.
	Holder(kind opcore.Kind, output int) Device
	// Members returns those of a parallel device, and otherwise nil.
	Members() []Device
	// Spans reports whether a variable that a bound stream makes here has replicas in
	// the other processes too.
	Spans(s *Span) bool
	// NewJob is called at issue, and names the job's rounds.
	NewJob(Request) (Job, error)

	// Readable reports whether Tensor and Format can see v's elements. If not,
	// they can see those of its export.
	Readable(v Value) bool
	// Tensor returns v as one tensor. A variable is an error, and so are components that differ.
	Tensor(v Value) (*tensor.Tensor, error)
	// Format prints v, with each component beside its device.
	Format(v Value) string
	// DType returns v's element type.
	DType(v Value) (tensor.DType, error)
	// Shape returns v's shape, with tensor.Unknown where its components differ.
	Shape(v Value) (tensor.Shape, error)

	// Traffic counts the messages that the device's actor, and the actors of
	// its groups, have been handed.
	Traffic() (device, groups uint64)
}

// A Request describes a job.
type Request struct {
	Context context.Context // the stream's
	Lane    uint64          // the stream's
	Closing *atomic.Bool    // set before Close cancels the first job
	Op      *ops.Op
	Attrs   ops.Attrs // checked
	Inputs  int
	Outputs int
	Traits  *opcore.Traits
	Placed  bool  // the caller named this device
	Span    *Span // set if the op has replicas in other processes too
	Sink    Sink
	// Reserve, if set, may refuse a replica the bytes of its outputs with [ErrNoRoom],
	// before it makes them.
	Reserve func(bytes int64) error
}

// A Span is this process's share of an op.
type Span struct {
	groups.Place
	Series groups.Series
	Key    string // of a collective's round, or of a call's unnamed collectives
	// Gradient is the key of the collectives of a call's traced gradients.
	Gradient string
	// Layout takes the place of that in a collective's traits.
	Layout string
}

// A Job is one op on its device. No method blocks, and Start and Cancel may
// call the Sink before they return.
type Job interface {
	// SetInput gives the job an input that has been computed.
	SetInput(i int, v Value)
	// Start follows every SetInput.
	Start()
	// Cancel ends the job soon, whatever its kernels do, unless it has
	// succeeded. It too follows every SetInput, but it may overtake Start.
	Cancel(cause error)
	// Abandon takes the place of Start and Cancel, and tells other processes why
	// the job will never run. The Sink hears nothing.
	Abandon(cause error)
	// Ahead returns nil unless the job is one.
	Ahead() Ahead
}

// A Sink hears, exactly once, how a job that was started or cancelled ended.
type Sink interface {
	// Finish gets the outputs or an error. It must not keep the slice. It
	// reports whether the job will get no more calls, and so may be used again.
	Finish(outputs []Value, err error) (forgotten bool)
}

// A Result is the opcore.Node of an op that a stream took.
type Result interface {
	opcore.Node
	// Holder is nil if the op was refused.
	Holder(output int) Device
	// Output may be called once Wait has returned nil.
	Output(output int) Value
}

// ErrNoRoom ends a job that is to be tried again, so its op has not failed.
var ErrNoRoom = errors.New("no room yet")
