package ops

import (
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

var constOp = special(opcore.Const, free, Def{
	Name:  "Const",
	Attrs: NewAttrs(opcore.ValueAttr, tensor.Scalar(float32(0))),
	Shape: func(c *ShapeContext) error {
		t := Attr[*tensor.Tensor](c.attrs, opcore.ValueAttr)
		c.outputs[0] = Spec{DType: t.DType(), Shape: (*dense.Tensor)(t).Shape(), Value: t}
		return nil
	},
	Kernel: func(k *KernelContext) error {
		k.SetOutput(0, Attr[*tensor.Tensor](k.Attrs(), opcore.ValueAttr))
		return nil
	},
})

// Const returns t as an ordinary tensor. It lives on the CPU that d is placed
// on, and on CPU:0 if d is placed on another kind of device or on none.
func Const(d Dispatcher, t *tensor.Tensor) Handle {
	return apply(d, constOp, NewAttrs(opcore.ValueAttr, t))
}

// Scalar is [Const] for one element and no axes. An untyped constant such as 0.5
// is a float64, and an integer needs a size, as in int64(3).
func Scalar[T tensor.Element](d Dispatcher, v T) Handle { return Const(d, tensor.Scalar(v)) }

var identityOp = builtin(free, Def{Name: "Identity", Inputs: 1, Shape: sameAsInput, Kernel: passInput})

// Identity returns x, on the device where the op runs.
func Identity(d Dispatcher, x Handle) Handle { return apply(d, identityOp, Attrs{}, x) }

// sameAsInput is the shape rule of an op whose output is its first input,
// value and all.
func sameAsInput(c *ShapeContext) error {
	c.outputs[0] = c.inputs[0]
	return nil
}

func passInput(k *KernelContext) error {
	k.SetOutput(0, k.Input(0))
	return nil
}

func init() {
	noGradient(constOp)
	identityOp.differentiate(passUpstream)
}
