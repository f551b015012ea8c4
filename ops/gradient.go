package ops

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/tensor"
)

// A Gradient issues the ops that turn the gradients of a call's outputs into
// those of its inputs. It returns a handle for each input: one of that input's
// type and shape, or the zero Handle for no gradient.
//
// Package autodiff calls it, with d placed on the device where the call ran.
// It must not wait for a value, for it may be running under a tracer.
type Gradient func(d Dispatcher, b Backward) []Handle

// Backward is a call that is being differentiated.
type Backward struct {
	// Attrs has the defaults filled in.
	Attrs           Attrs
	Inputs, Outputs []Handle
	// Upstream holds the gradient of each output, or the zero Handle where the
	// target does not depend on it. At least one is not zero. Each has the type
	// and shape of its output.
	Upstream []Handle
	// Wanted tells which inputs need a gradient. A rule may skip the others.
	Wanted []bool
}

// RegisterGradient gives a rule to an op that was defined without one. If the
// op has one, or is declared not differentiable, the error is already-exists.
func RegisterGradient(op *Op, rule Gradient) error {
	switch {
	case op == nil:
		return errs.Invalid("the op is nil")
	case rule == nil:
		return errs.Invalid("the gradient rule for op %q is nil: to declare it not differentiable, set NoGradient in its Def", op.def.Name)
	case op.def.NoGradient:
		return errs.New(errs.AlreadyExists, "op %q is already declared not differentiable", op.def.Name)
	case op.def.Gradient != nil || !op.lateGradient.CompareAndSwap(nil, &rule):
		return errs.New(errs.AlreadyExists, "op %q already has a gradient rule", op.def.Name)
	}
	return nil
}

// differentiable reports whether gradients flow through a call that has been
// checked. They do not if op is declared so, or if it casts to integers or bools.
func (op *Op) differentiable(attrs Attrs) bool {
	if op == castOp {
		return elem.Type(Attr[tensor.DType](attrs, "dtype")).IsFloat()
	}
	return !op.def.NoGradient
}

// backward runs op's [Gradient], and returns a handle for each of b's
// inputs. If op has no rule, or the rule panics or returns what does not fit
// the inputs, those handles carry the error. The gradients that it takes and
// gives are widened.
func (op *Op) backward(d Dispatcher, b Backward) []Handle {
	gradients, err := op.runGradient(d, b)
	if err != nil {
		return slices.Repeat([]Handle{fail(d, err)}, len(b.Inputs))
	}
	for i, g := range gradients {
		if !b.Wanted[i] {
			gradients[i] = Handle{}
		} else if g != (Handle{}) && op.wideRule == nil {
			gradients[i] = widen(d, checkGradient(d, g, b.Inputs[i], fmt.Sprintf("input %d of %s", i, op.def.Name)))
		}
	}
	return gradients
}

func (op *Op) runGradient(d Dispatcher, b Backward) (gradients []Handle, err error) {
	if b.Attrs, err = op.check(b.Attrs, len(b.Inputs)); err != nil {
		return nil, err
	}
	name, rule := op.def.Name, op.def.Gradient
	if late := op.lateGradient.Load(); late != nil {
		rule = *late
	}
	switch {
	case !op.differentiable(b.Attrs):
		return make([]Handle, len(b.Inputs)), nil
	case op.wideRule != nil:
		return op.wideRule(d, b), nil
	case rule == nil:
		return nil, errs.New(errs.NotFound,
			"op %q has no gradient rule: give its Def a Gradient, or set NoGradient to declare it not differentiable", name)
	}

	defer func() {
		if recovered := recover(); recovered != nil {
			err = fmt.Errorf("the gradient rule of %q: %w", name, errs.Crashed(recovered))
		}
	}()
	upstream := make([]Handle, len(b.Upstream))
	for i, g := range b.Upstream {
		upstream[i] = narrow(d, g, b.Outputs[i])
	}
	// A user's rule may write to these, or return one of them.
	gradients = rule(d, Backward{b.Attrs, slices.Clone(b.Inputs), slices.Clone(b.Outputs), upstream, slices.Clone(b.Wanted)})
	if len(gradients) != len(b.Inputs) {
		return nil, errs.Invalid("the gradient rule of %q returned %d handles for %d inputs", name, len(gradients), len(b.Inputs))
	}
	return slices.Clone(gradients), nil
}

// CheckGradient returns its first input if that can be the gradient of its second.
var checkGradientOp = builtin(free, Def{
	Name:   "CheckGradient",
	Inputs: 2,
	Attrs:  NewAttrs("text", ""),
	Shape: func(c *ShapeContext) error {
		g, x, text := c.inputs[0], c.inputs[1], Attr[string](c.attrs, "text")
		c.SetOutput(0, x)
		if floatTypes.require(x) != nil {
			return fmt.Errorf("%q is %v, and only floating-point numbers have gradients", text, x)
		}
		if !g.mayEqual(x) {
			return fmt.Errorf("%q is %v, but its gradient is %v", text, x, g)
		}
		return nil
	},
	Kernel: passInput,
})

func checkGradient(d Dispatcher, g, x Handle, text string) Handle {
	return apply(d, checkGradientOp, NewAttrs("text", text), g, x)
}

var stopGradientOp = builtin(free, Def{Name: "StopGradient", Inputs: 1, Shape: sameAsInput, Kernel: passInput, NoGradient: true})

// StopGradient returns x, and lets no gradient flow back to it.
func StopGradient(d Dispatcher, x Handle) Handle { return apply(d, stopGradientOp, Attrs{}, x) }

// CustomGradient returns y, which was computed from inputs. Gradients flow from
// it to inputs by rule alone, and not through the ops that made y. Errors call
// the step name.
func CustomGradient(d Dispatcher, name string, rule Gradient, y Handle, inputs ...Handle) Handle {
	step := &Op{def: Def{Name: name, Inputs: len(inputs), Outputs: 1, Kernel: passInput, Gradient: rule}}
	op := &Op{def: afterOp.def, traits: afterOp.traits, cost: afterOp.cost}
	through := func(backward Gradient) Gradient {
		return func(d Dispatcher, b Backward) []Handle {
			if rule == nil {
				err := errs.Invalid("the gradient rule of %q is nil: to declare it not differentiable, use StopGradient", name)
				return slices.Repeat([]Handle{fail(d, err)}, len(b.Inputs))
			}
			b.Inputs, b.Wanted = b.Inputs[1:], b.Wanted[1:]
			return append([]Handle{{}}, backward(d, b)...)
		}
	}
	op.wideRule, op.def.Gradient = through(step.backward), through(rule)
	return apply(d, op, Attrs{}, append([]Handle{y}, inputs...)...)
}

func init() { checkGradientOp.differentiate(passUpstream) }
