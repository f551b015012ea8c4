package ops

import (
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// Internal is how other packages of this module run and differentiate ops. Programs
// cannot call it, and it is outside the promise of compatibility.
func Internal(seal.Key) inner { return inner{} }

type inner struct{}

// Traits returns what the engine knows about op beyond its definition.
func (inner) Traits(op *Op) *opcore.Traits { return &op.traits }

// NewRunner returns a dispatch.Runner, for one goroutine at a time.
func (inner) NewRunner() *runner { return new(runner) }

// Implicit returns the op of kind Export or Fetch, which only streams issue.
func (inner) Implicit(kind opcore.Kind) *Op {
	if kind == opcore.Export {
		return exportOp
	}
	return fetchOp
}

// Sharding reports whether v is sharded. If so, it gives the axis, counted from
// 0, and the whole tensor's length along it, as declared.
func (inner) Sharding(v Variable) (axis, length int, sharded bool) {
	return v.axis, v.length, v.sharded
}

// Differentiable reports whether gradients flow through a checked call of op.
func (inner) Differentiable(op *Op, attrs Attrs) bool { return op.differentiable(attrs) }

// Differentiate runs op's gradient rule, and returns a handle for each input.
func (inner) Differentiate(op *Op, d Dispatcher, b Backward) []Handle { return op.backward(d, b) }

// Widen returns x in the type that its gradient has during a backward pass:
// float32 for 16-bit floats, and otherwise its own.
func (inner) Widen(d Dispatcher, x Handle) Handle { return widen(d, x) }

// Narrow rounds g, the widened gradient of x, to x's type.
func (inner) Narrow(d Dispatcher, g, x Handle) Handle { return narrow(d, g, x) }

// WithAttr returns a copy of attrs in which name has that value.
func (inner) WithAttr(attrs Attrs, name string, value any) Attrs { return attrs.with(name, value) }

// SpansProcesses reports whether a stream that is bound to a node would run an
// op as a round with the other processes.
func (inner) SpansProcesses(op *Op, attrs Attrs) bool {
	return op != nil && op.traits.Kind == opcore.Collective && Attr[int](attrs, opcore.LevelAttr) <= 0
}
