// Package opcore declares what lies under ops.Op and ops.Handle, for the engine's
// other packages: an op's kind and traits, and the node behind a handle.
package opcore

import (
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/tensor"
)

// Traits is what the engine knows about an op beyond its public definition.
type Traits struct {
	Kind     Kind
	Stateful bool
	// Check says that the op is there to fail, so a graph keeps it even unused.
	Check bool
	// Guards says that a failure of the op's first input cancels the ops that made
	// the others, for which it does not wait. Only a bound stream takes such an op.
	Guards bool
	// Builtin is false for a user's op, no part of which runs on a sender.
	Builtin bool
	// Elementwise says that an element of the output depends only on the elements
	// of the inputs that broadcast to it, so a graph may fuse the op.
	Elementwise bool
	// Leveled says that the op's LevelAttr picks which replicas it counts.
	Leveled bool
	// Varies, given an ops.Attrs and what the inputs vary along between them,
	// tells what the outputs do. It is nil if they vary as the inputs do.
	Varies func(attrs any, inputs Varies) Varies
	// VariesAsFirst says that only the first input counts in what the output varies along.
	VariesAsFirst bool
	// Half, given an ops.Attrs, tells whether an output may hold 16-bit floats. If it
	// is nil, a built-in op's may if an input may, and a user's op's always may.
	Half func(attrs any) bool
	// Retypes says that the output is the first input in another floating-point
	// type. To a tape the two are one value.
	Retypes bool
	// Body is the dispatch.Function or dispatch.Program of an op of that kind.
	Body any
	// Layout is what the ranks of a Collective must agree on beside its shape.
	Layout string
}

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

// An Assemble makes a replica's output when its round has succeeded. It takes
// time only in proportion to the result's Parts.
type Assemble func(groups.Result) (*tensor.Tensor, error)
