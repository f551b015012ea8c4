package ops

import (
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/ops/internal/loops"
)

// This file holds what elementwise ops are defined with. docs/ops.md has a guide.

// elementwise registers a built-in op in which an element of the output depends
// only on the elements of the inputs that broadcast to it. Graphs fuse such ops.
func elementwise(c cost, def Def) *Op {
	op := builtin(c, def)
	op.traits.Elementwise = true
	return op
}

// unaryDef defines an elementwise op that keeps its input's type and shape.
func unaryDef(name string, class typeClass, f *kernels.Function) Def {
	return Def{
		Name:   name,
		Inputs: 1,
		Shape:  sameShapeRule(class),
		Kernel: func(k *KernelContext) error {
			loops.Map(k.cores, f, k.result(), k.array(0))
			return nil
		},
	}
}

// floatDef is unaryDef for every float type.
func floatDef(name string, f *kernels.Function) Def { return unaryDef(name, floatTypes, f) }

// ternaryDef defines an elementwise op on three floats of one type, which broadcast.
func ternaryDef(name string, f *kernels.Function) Def {
	return Def{
		Name:   name,
		Inputs: 3,
		Shape:  broadcastRule(floatTypes),
		Kernel: func(k *KernelContext) error {
			loops.Map(k.cores, f, k.result(), k.array(0), k.array(1), k.array(2))
			return nil
		},
	}
}

// binaryDef defines an elementwise op on two inputs of one type, which broadcast.
func binaryDef(name string, class typeClass, f *kernels.Function) Def {
	return Def{
		Name:   name,
		Inputs: 2,
		Shape:  broadcastRule(class),
		Kernel: binaryKernel(f),
	}
}

func broadcastRule(class typeClass) func(*ShapeContext) error {
	return func(c *ShapeContext) error {
		if err := class.require(c.inputs...); err != nil {
			return err
		}
		return c.broadcastInputs(c.inputs[0].DType)
	}
}

func binaryKernel(f *kernels.Function) func(*KernelContext) error {
	return func(k *KernelContext) error { return loops.Zip(k.cores, f, k.result(), k.array(0), k.array(1)) }
}
