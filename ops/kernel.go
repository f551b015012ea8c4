package ops

import (
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/tensor"
)

// A KernelContext is what a kernel sees. It is valid until the kernel returns.
// The kernel gives each output by [Output] or by [KernelContext.SetOutput].
type KernelContext struct {
	shapes  ShapeContext
	ctx     context.Context
	outputs []*tensor.Tensor
	memory  dense.Allocator // nil for the heap
	budget  *dense.Budget   // of the heap; may be nil
	noRoom  error           // while out's panic unwinds
	cores   *cores.Pool     // for built-in kernels; may be nil
}

// Context ends when the op is cancelled, another replica fails or the engine
// closes. A kernel that blocks or runs long should watch it.
func (k *KernelContext) Context() context.Context { return k.ctx }

// Attrs returns the op's attributes, with the defaults filled in.
func (k *KernelContext) Attrs() Attrs { return k.shapes.attrs }

// NumInputs returns the number of inputs.
func (k *KernelContext) NumInputs() int { return len(k.shapes.inputs) }

// Input returns input i. [tensor.View] reads it without a copy.
func (k *KernelContext) Input(i int) *tensor.Tensor { return k.shapes.inputs[i].Value }

// Replica returns the index of the replica that is running, counting through a
// nested device depth first. It is 0 on an ordinary device.
func (k *KernelContext) Replica() int { return k.shapes.replica }

// Replicas returns the number of replicas, which is 1 on an ordinary device.
func (k *KernelContext) Replicas() int { return k.shapes.replicas }

// SetOutput makes t output i. It must fit what the shape rule said.
func (k *KernelContext) SetOutput(i int, t *tensor.Tensor) { k.outputs[i] = t }

// Output allocates output i as the shape rule described it, and returns its
// elements, all zero. The kernel must not touch them after it has returned.
func Output[T tensor.Element](k *KernelContext, i int) ([]T, error) {
	if i < 0 || i >= len(k.outputs) {
		return nil, errs.Invalid("there is no output %d: the op has %d", i, len(k.outputs))
	}
	spec := k.shapes.outputs[i]
	if spec.DType != tensor.DTypeOf[T]() {
		return nil, errs.Invalid("output %d holds %v, not %v", i, spec.DType, tensor.DTypeOf[T]())
	}
	if !spec.Known() {
		return nil, errs.Invalid("the shape rule left output %d as %v, so the kernel must use SetOutput", i, spec)
	}
	if err := k.allocate(i); err != nil { // never hand out the elements of a tensor that was set
		return nil, err
	}
	elements := dense.Data[T]((*dense.Tensor)(k.outputs[i]))
	clear(elements)
	return elements, nil
}

// in returns input i, for reading.
func (k *KernelContext) in(i int) *dense.Tensor { return (*dense.Tensor)(k.Input(i)) }

// out returns output i, for writing, and allocates it the first time. The
// shape rule must have given every length, and the caller must write every element.
// If there is no room it ends the kernel, and recoverNoRoom gives the error.
func (k *KernelContext) out(i int) *dense.Tensor {
	if k.outputs[i] == nil {
		if k.noRoom = k.allocate(i); k.noRoom != nil {
			panic(k.noRoom)
		}
	}
	return (*dense.Tensor)(k.outputs[i])
}

// recoverNoRoom is deferred around a kernel. It lets other panics pass.
func (k *KernelContext) recoverNoRoom(err *error) {
	if k.noRoom != nil {
		_ = recover()
		*err, k.noRoom = k.noRoom, nil
	}
}

func (k *KernelContext) allocate(i int) (err error) {
	var d *dense.Tensor
	switch spec := &k.shapes.outputs[i]; {
	case len(spec.Shape) == 0:
		d = dense.NewScalar(elem.Type(spec.DType))
	case k.memory != nil && k.shapes.op.traits.Builtin:
		d, err = k.memory.Allocate(elem.Type(spec.DType), spec.Shape)
	default:
		d, err = k.budget.Result(elem.Type(spec.DType), spec.Shape)
	}
	k.outputs[i] = (*tensor.Tensor)(d)
	return err
}
