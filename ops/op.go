package ops

import (
	"slices"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// Variadic as [Def.Inputs] lets an op take one input or more.
const Variadic = -1

// A Def describes an op.
type Def struct {
	Name string
	// Inputs is the number of inputs, or Variadic.
	Inputs int
	// Outputs is the number of outputs, up to 65,536. Zero means one.
	Outputs int
	// Attrs lists the attributes that the op takes, with their defaults. A call
	// that gives another name, or a value of another type, is refused.
	Attrs Attrs
	// Stateful ops of one stream run one at a time, in the order of issue. Their
	// results may differ between replicas, so gradients never count them as shared.
	Stateful bool
	// Shape checks the inputs and describes every output. It runs before each
	// run of the kernel, with every length known, and in [Op.Infer], where
	// lengths and ranks may be unknown. Its errors are invalid arguments.
	Shape func(c *ShapeContext) error
	// Kernel computes the outputs on one replica. Replicas call it at the same
	// time. A panic in it fails the op and nothing else.
	Kernel func(k *KernelContext) error
	// Gradient differentiates the op. With neither it nor NoGradient, asking
	// for a gradient through the op is an error.
	Gradient Gradient
	// NoGradient declares that the op is not differentiable: its outputs count
	// as constants.
	NoGradient bool
}

// An Op is a checked definition, which can no longer change.
type Op struct {
	def     Def
	traits  opcore.Traits
	cost    cost      // nil for a user's op
	round   roundPlan // set only for a collective
	refusal error     // set only by fail

	wideRule     Gradient                 // this package's rule, on widened gradients; its results need no check
	lateGradient atomic.Pointer[Gradient] // set by RegisterGradient
}

// A roundPlan takes the place of a collective's kernel among several replicas.
type roundPlan func(k *KernelContext) (groups.Request, opcore.Assemble)

// NewOp returns an op that [Apply] can issue, without registering its name.
func NewOp(def Def) (*Op, error) {
	switch {
	case def.Name == "":
		return nil, errs.Invalid("an op needs a name")
	case def.Inputs < Variadic:
		return nil, errs.Invalid("op %q cannot have %d inputs", def.Name, def.Inputs)
	case def.Outputs < 0 || def.Outputs > opcore.MaxOutputs:
		return nil, errs.Invalid("op %q cannot have %d outputs: the limit is %d", def.Name, def.Outputs, opcore.MaxOutputs)
	case def.Shape == nil:
		return nil, errs.Invalid("op %q needs a shape rule", def.Name)
	case def.Kernel == nil:
		return nil, errs.Invalid("op %q needs a kernel", def.Name)
	case def.Gradient != nil && def.NoGradient:
		return nil, errs.Invalid("op %q has both a Gradient and NoGradient", def.Name)
	}
	if err := def.Attrs.err(); err != nil {
		return nil, errs.Invalid("op %q: %w", def.Name, err)
	}
	def.Outputs = max(def.Outputs, 1)
	op := &Op{def: def, traits: opcore.Traits{Stateful: def.Stateful}}
	if def.Stateful {
		op.traits.Varies = variesEverywhere
	}
	return op, nil
}

// Name returns the op's name.
func (op *Op) Name() string {
	if op == nil {
		return ""
	}
	return op.def.Name
}

// Def returns a copy of the op's definition.
func (op *Op) Def() Def {
	if op == nil {
		return Def{}
	}
	return op.def
}

// Infer runs the shape rule alone, and describes the outputs.
func (op *Op) Infer(attrs Attrs, inputs ...Spec) ([]Spec, error) {
	attrs, err := op.check(attrs, len(inputs))
	if err != nil {
		return nil, err
	}
	c := ShapeContext{op: op, attrs: attrs, inputs: slices.Clone(inputs)}
	for i := range c.inputs {
		if err := c.inputs[i].check(); err != nil {
			return nil, errs.Invalid("%s: input %d: %w", op.def.Name, i, err)
		}
		c.inputs[i].Shape = slices.Clone(c.inputs[i].Shape)
	}
	if err := c.infer(); err != nil {
		return nil, errs.Invalid("%s: %w", op.def.Name, err)
	}
	return c.specs(), nil
}

// check returns attrs with the defaults filled in, if op takes them and that
// many inputs.
func (op *Op) check(attrs Attrs, inputs int) (Attrs, error) {
	switch {
	case op != nil && op.refusal != nil:
		return attrs, op.refusal
	case op == nil || op.def.Kernel == nil:
		return attrs, errs.Invalid("the op is nil or was not made by NewOp, Register or Lookup")
	case op.def.Inputs == Variadic && inputs == 0:
		return attrs, errs.Invalid("%s takes at least one input, and got none", op.def.Name)
	case op.def.Inputs != Variadic && op.def.Inputs != inputs:
		return attrs, errs.Invalid("%s takes %d inputs, not %d", op.def.Name, op.def.Inputs, inputs)
	}
	attrs, err := attrs.over(op.def.Attrs)
	if err != nil {
		return attrs, errs.Invalid("%s: %w", op.def.Name, err)
	}
	return attrs, nil
}

// outputs returns how many handles a call of op gives, even a wrong call.
func (op *Op) outputs(attrs Attrs) int {
	switch {
	case op == nil:
		return 1
	case op.traits.Kind == opcore.Unpack:
		if n := Attr[int](attrs, opcore.CountAttr); n > 0 && n <= opcore.MaxOutputs {
			return n
		}
	}
	return max(op.def.Outputs, 1)
}
