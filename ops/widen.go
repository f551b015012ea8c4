package ops

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// The gradient of a 16-bit float is a float32 for the whole backward pass: in the
// rules, in the sums between them, and in collectives. It is rounded only for the
// caller, and for a user's rule. A built-in rule need not know, for the Dispatcher
// that it is given widens what it reads of the forward pass.
//
// An op's type may be unknown when its rule runs, so the two ops here leave other
// types as they are.

// Widen gives its last input, as float32 if that holds 16-bit floats. A second
// input is the first as it was before rounding.
var widenOp = elementwise(perMove(1), Def{
	Name:   "troupe.Widen",
	Inputs: Variadic,
	Shape: func(c *ShapeContext) error {
		out := c.inputs[len(c.inputs)-1]
		if opcore.IsHalf(out.DType) {
			out.DType = tensor.Float32
		}
		c.SetOutput(0, out)
		return nil
	},
	Kernel: func(k *KernelContext) error { return k.castInput(k.NumInputs() - 1) },
})

// Narrow rounds a gradient to the type of its second input, of the same shape.
var narrowOp = elementwise(perMove(1), Def{Name: "troupe.Narrow", Inputs: 2, Shape: castLikeRule, Kernel: castKernel})

func init() {
	for _, op := range []*Op{widenOp, narrowOp} {
		op.traits.Retypes, op.traits.VariesAsFirst = true, true
		op.differentiate(passUpstream)
	}
	widenOp.traits.Half = neverHalf
}

func neverHalf(any) bool { return false }

func halfByAttr(attrs any) bool { return opcore.IsHalf(Attr[tensor.DType](attrs.(Attrs), "dtype")) }

func mayBeHalf(h Handle) bool { return opcore.Handle(h).MayBeHalf() }

// widen returns x in the type of its gradient during the backward pass.
func widen(d Dispatcher, x Handle) Handle {
	if !mayBeHalf(x) {
		return x
	}
	return apply(d, widenOp, Attrs{}, x)
}

// narrow returns the gradient g of x, or the zero Handle, in x's own type.
func narrow(d Dispatcher, g, x Handle) Handle {
	if g == (Handle{}) || !mayBeHalf(x) {
		return g
	}
	return apply(d, narrowOp, Attrs{}, g, x)
}

// differentiate attaches a built-in rule.
func (op *Op) differentiate(rule Gradient) {
	op.wideRule = func(d Dispatcher, b Backward) []Handle { return rule(op.widening(d, b), b) }
	op.def.Gradient = rule // which is right for an op that only moves or stores values
	if kind := op.traits.Kind; kind == opcore.Compute || kind == opcore.Collective {
		op.def.Gradient = op.roundedRule
	}
}

// roundedRule is op's rule for a caller who took it from [Op.Def].
func (op *Op) roundedRule(d Dispatcher, b Backward) []Handle {
	b.Upstream = []Handle{widen(d, b.Upstream[0])}
	gradients := op.wideRule(d, b)
	for i, g := range gradients {
		gradients[i] = narrow(d, g, b.Inputs[i])
	}
	return gradients
}

// widening returns the Dispatcher for a built-in rule of op.
func (op *Op) widening(d Dispatcher, b Backward) Dispatcher {
	if !slices.ContainsFunc(b.Inputs, mayBeHalf) && !slices.ContainsFunc(b.Outputs, mayBeHalf) {
		return d
	}
	w := &widener{next: d, op: op, forward: b, wide: map[Handle]Handle{}}
	for _, h := range slices.Concat(b.Inputs, b.Outputs) {
		if mayBeHalf(h) {
			w.wide[h] = Handle{}
		}
	}
	return w
}

// A widener replaces the inputs and outputs of a forward call by float32s,
// wherever a rule uses them.
type widener struct {
	next    Dispatcher
	op      *Op
	forward Backward
	wide    map[Handle]Handle // of those that may need it; zero until the first use
}

func (w *widener) Dispatch(call Call) []Handle {
	if call.Op == shapeOfOp || call.Op == sizeOp || call.Op == matMulLikeOp { // these take any float as it is
		return w.next.Dispatch(call)
	}
	call.Inputs = slices.Clone(call.Inputs)
	for i, h := range call.Inputs {
		if wide, ok := w.wide[h]; ok {
			if wide == (Handle{}) {
				wide = w.widen(On(w.next, call.Device), h)
				w.wide[h] = wide
			}
			call.Inputs[i] = wide
		}
	}
	return w.next.Dispatch(call)
}

// widen computes an output afresh, since the forward pass has rounded it.
func (w *widener) widen(d Dispatcher, h Handle) Handle {
	if b := w.forward; w.op.traits.Kind == opcore.Compute && h == b.Outputs[0] && !slices.Contains(b.Inputs, h) {
		return apply(d, widenOp, Attrs{}, h, apply(w, w.op, b.Attrs, b.Inputs...))
	}
	return widen(d, h)
}
