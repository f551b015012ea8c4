// Package opcore is how the engine's other packages reach the unexported side
// of package ops. Importing that package sets the hooks.
package opcore

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/tensor"
)

var (
	// TraitsOf returns the traits of an *ops.Op.
	TraitsOf func(op any) *Traits
	// NewRunner returns a Runner, for use by one goroutine at a time.
	NewRunner func() Runner
	// ShardingOf reports whether an ops.Variable is sharded. If so, it gives the
	// axis, counted from 0, and the whole tensor's length along it, as declared.
	ShardingOf func(variable any) (axis, length int, sharded bool)
	// Differentiable is a func(*ops.Op, ops.Attrs) bool, and Differentiate a
	// func(*ops.Op, ops.Dispatcher, ops.Backward) []ops.Handle. They are whole
	// functions so that a tape boxes no arguments.
	Differentiable, Differentiate any
	// Implicit holds the *ops.Op of Export and Fetch, which only streams issue.
	Implicit = map[Kind]any{}
)

// Traits is what the engine knows about an op beyond its public definition.
type Traits struct {
	Kind     Kind
	Stateful bool
	// Check says that the op is there to fail, so a graph keeps it even unused.
	Check bool
	// Builtin is false for a user's op, no part of which runs on a sender.
	Builtin bool
	// Leveled says that the op's LevelAttr picks which replicas it counts.
	Leveled bool
	// Varies, given an ops.Attrs and what the inputs vary along between them,
	// tells what the outputs do. It is nil if they vary as the inputs do.
	Varies func(attrs any, inputs Varies) Varies
	// Body is the dispatch.Function or dispatch.Program of an op of that kind.
	Body any
	// Layout is what the ranks of a Collective must agree on beside its shape.
	Layout string
}

// Kind tells which ops mean more than a kernel run on every replica.
type Kind uint8

// The kinds of op.
const (
	Compute Kind = iota
	Const
	Copy
	Export // brings a value to the host as one tensor
	Fetch  // brings each component of a value to the host
	Join   // runs its kernel once, on all the components of its input
	Pack
	Unpack
	After
	Collective
	Function // a stream issues its parts
	Program  // one part of a function, which a device runs as a whole
	PackVariables
	CreateVariable
	ReadVariable
	AssignVariable
	UpdateVariable // needs a value to start from
	DestroyVariable
)

// UsesVariable reports whether the op's first input is a variable.
func (k Kind) UsesVariable() bool { return k >= ReadVariable }

// The attributes that the engine itself reads.
const (
	ValueAttr = "value" // Const's tensor
	CountAttr = "count" // how many handles Unpack returns
	LevelAttr = "level" // a level of a nested device, or AllLevels
)

// MaxOutputs is the most handles that one op may return.
const MaxOutputs = 1 << 16

// AllLevels is the level that spans every replica of a nested device.
const AllLevels = -1

// A Runner takes an op through its shape rule and kernel, reusing its memory
// from one op to the next. The calls come in the order declared.
type Runner interface {
	// Use has built-in kernels take their outputs from a, or from the heap if
	// it is nil, until it is called again.
	Use(a dense.Allocator)
	// Begin starts on an *ops.Call that has been checked.
	Begin(call any, replica, replicas int)
	// Add appends an input.
	Add(t *tensor.Tensor)
	// AddSpec appends an input whose elements are elsewhere. Run cannot follow.
	AddSpec(t tensor.DType, shape tensor.Shape)
	// Infer runs the shape rule, and reports whether the kernel is built in
	// and quick enough to run on a sender.
	Infer() (short bool, err error)
	// Specs returns a copy of what Infer found, as a []ops.Spec.
	Specs() any
	// OutputBytes adds up the outputs whose shapes Infer knows.
	OutputBytes() int64
	// Run runs the kernel. The slice is the Runner's, until End.
	Run(ctx context.Context) ([]*tensor.Tensor, error)
	// Round takes the place of Run for a Collective among several replicas.
	Round() (groups.Request, Assemble)
	// End lets go of the op's tensors.
	End()
}

// An Assemble makes a replica's output when its round has succeeded. It takes
// time only in proportion to the result's Parts.
type Assemble func(groups.Result) (*tensor.Tensor, error)
