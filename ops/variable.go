package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// A Variable is a tensor that can be replaced. It stays on the device where it
// was made, and its ops run there, wherever their Dispatcher is placed.
//
// One stream's ops on variables take effect in the order of issue. Any stream
// of the engine may use a variable, and each update is atomic: it lands on
// every replica or on none. The garbage collector frees an unused variable.
//
// Like a handle, a Variable is a small, comparable reference.
type Variable struct {
	handle       Handle
	sharded      bool
	axis, length int
}

var createVariableOp = special(opcore.CreateVariable, free, Def{
	Name:     "CreateVariable",
	Attrs:    NewAttrs("dtype", tensor.Float32, "shape", []int(nil), "sharded", false, "axis", 0, opcore.NameAttr, ""),
	Stateful: true,
	Shape: func(c *ShapeContext) error {
		whole := Spec{DType: Attr[tensor.DType](c.attrs, "dtype"), Shape: c.attrs.ints("shape")}
		if err := whole.check(); err != nil {
			return err
		}
		if n := len(Attr[string](c.attrs, opcore.NameAttr)); n > opcore.MaxNameBytes {
			return fmt.Errorf("the name has %d bytes, and the limit is %d", n, opcore.MaxNameBytes)
		}
		if Attr[bool](c.attrs, "sharded") {
			return c.setShard(whole, Attr[int](c.attrs, "axis"))
		}
		c.SetOutput(0, whole)
		return nil
	},
	Kernel: func(*KernelContext) error { return nil }, // the device keeps only the description
})

// NewVariable returns a variable that has no value yet. On a parallel device it
// is mirrored: every replica has a component of this shape. A length of
// tensor.Unknown admits any. To name the variable, see [Named].
func NewVariable(d Dispatcher, t tensor.DType, shape ...int) Variable {
	return Variable{handle: apply(d, createVariableOp, NewAttrs("dtype", t, "shape", shape))}
}

// NewShardedVariable is [NewVariable] for a tensor of which each replica holds
// only the piece that [Split] would give it along axis. Assign it the result of
// a Split, and [Join] what it reads.
func NewShardedVariable(d Dispatcher, t tensor.DType, shape tensor.Shape, axis int) Variable {
	v := Variable{handle: apply(d, createVariableOp, NewAttrs("dtype", t, "shape", shape, "sharded", true, "axis", axis))}
	if axis, err := axisIndex(axis, shape); err == nil { // otherwise the handle has the error
		v.sharded, v.axis, v.length = true, axis, shape[axis]
	}
	return v
}

// Handle returns the handle of the op that made v. It tells v's device, type
// and shape, or why there is no v, and it is the first input of v's ops. It has
// no value: use [Variable.Read].
func (v Variable) Handle() Handle { return v.handle }

// VariableOf undoes [Variable.Handle], so that a function can take a variable as
// an argument. If h is not a variable's, the ops on the result fail. The result
// is for ops only: give package checkpoint the original, which knows its sharding.
func VariableOf(h Handle) Variable { return Variable{handle: h} }

// The first input of these kernels is the variable's value. An assignment and a
// destroy get only its description.

var readVariableOp = special(opcore.ReadVariable, free, Def{
	Name: "ReadVariable", Inputs: 1, Stateful: true, Shape: sameShapeRule(anyType), Kernel: passInput,
})

// Read returns v's value, which later updates do not change. Before the first
// assignment it is a failed precondition.
func (v Variable) Read(d Dispatcher) Handle { return apply(d, readVariableOp, Attrs{}, v.handle) }

var assignVariableOp = special(opcore.AssignVariable, free, Def{
	Name: "AssignVariable", Inputs: 2, Stateful: true, Shape: updateRule(anyType),
	Kernel: func(k *KernelContext) error {
		k.SetOutput(0, k.Input(1))
		return nil
	},
})

// Assign makes x the value of v, and returns it. x has v's type and shape.
func (v Variable) Assign(d Dispatcher, x Handle) Handle {
	return apply(d, assignVariableOp, Attrs{}, v.handle, x)
}

func updateRule(class typeClass) func(*ShapeContext) error {
	return func(c *ShapeContext) error {
		v, x := c.inputs[0], c.inputs[1]
		if v.DType != x.DType || !x.UnknownRank && !v.Admits(x.DType, x.Shape) {
			return fmt.Errorf("the variable holds %v, not %v", v, x)
		}
		c.SetOutput(0, x)
		return class.require(x)
	}
}

func update(name string, f *kernels.Function) *Op {
	return special(opcore.UpdateVariable, perElement(1), Def{
		Name: name, Inputs: 2, Stateful: true, Shape: updateRule(numberTypes), Kernel: binaryKernel(f),
	})
}

var (
	assignAddOp = update("AssignAddVariable", kernels.Add)
	assignSubOp = update("AssignSubVariable", kernels.Sub)
)

// AssignAdd adds x to v, and returns the new value. x has the type and shape of
// the present one.
func (v Variable) AssignAdd(d Dispatcher, x Handle) Handle {
	return apply(d, assignAddOp, Attrs{}, v.handle, x)
}

// AssignSub is [Variable.AssignAdd] for subtraction.
func (v Variable) AssignSub(d Dispatcher, x Handle) Handle {
	return apply(d, assignSubOp, Attrs{}, v.handle, x)
}

var destroyVariableOp = special(opcore.DestroyVariable, free, Def{
	Name: "DestroyVariable", Inputs: 1, Stateful: true,
	Shape: func(c *ShapeContext) error {
		c.outputs[0] = Spec{DType: tensor.Bool, Value: tensor.Scalar(true)}
		return nil
	},
	Kernel: passInferred,
})

// Destroy lets go of v's value now, and returns true. Any later op on v is a
// not-found error. Values that were read stay valid.
func (v Variable) Destroy(d Dispatcher) Handle { return apply(d, destroyVariableOp, Attrs{}, v.handle) }

// A variable's gradient is that of the values which were read from it.
func init() {
	noGradient(createVariableOp, destroyVariableOp)
	readVariableOp.differentiate(passUpstream)
	assignVariableOp.differentiate(func(_ Dispatcher, b Backward) []Handle { return []Handle{{}, b.Upstream[0]} })
	assignAddOp.chainEach(func(_ Dispatcher, b Backward, _ int) Handle { return b.Upstream[0] })
	assignSubOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		if i == 0 {
			return b.Upstream[0]
		}
		return Neg(d, b.Upstream[0])
	})
	createVariableOp.traits.Varies = variesEverywhere
}
