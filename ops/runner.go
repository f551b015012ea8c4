package ops

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// runner is the dispatch.Runner.
type runner KernelContext

func (r *runner) Use(a dense.Allocator) { r.memory = a }

func (r *runner) Limit(b *dense.Budget) { r.budget = b }

func (r *runner) Share(p *cores.Pool) { r.cores = p }

func (r *runner) Begin(c *Call, replica, replicas int) {
	r.End() // a panic may have skipped it
	r.shapes.op, r.shapes.attrs = c.Op, c.Attrs
	r.shapes.replica, r.shapes.replicas = replica, replicas
}

func (r *runner) Add(t *tensor.Tensor) {
	r.add(t.DType(), (*dense.Tensor)(t).Shape()).Value = t
}

func (r *runner) AddSpec(t tensor.DType, shape tensor.Shape) { r.add(t, shape) }

func (r *runner) add(t tensor.DType, shape tensor.Shape) *Spec {
	if r.shapes.op.cost == nil {
		shape = slices.Clone(shape) // a user's rule may write to it
	}
	n := len(r.shapes.inputs)
	r.shapes.inputs = extended(r.shapes.inputs, n+1)
	spec := &r.shapes.inputs[n]
	spec.DType, spec.Shape = t, shape
	return spec
}

// extended returns s at length n. Past its end s holds only zeros, since
// emptied leaves it so.
func extended[T any](s []T, n int) []T {
	if n > cap(s) {
		s = slices.Grow(s, n-len(s))
	}
	return s[:n]
}

// emptied is quicker than clear for the one or two elements of most ops.
func emptied[T any](s []T) []T {
	for i := len(s) - 1; i >= 0; i-- {
		s[i] = *new(T)
	}
	return s[:0]
}

func (r *runner) Infer() (short bool, err error) {
	c := &r.shapes
	if err := c.infer(); err != nil {
		return false, errs.Invalid("%w", err)
	}
	for i := range c.outputs {
		if spec := &c.outputs[i]; len(spec.Shape) > 0 && spec.Known() {
			if _, err := dense.Check(elem.Type(spec.DType), spec.Shape); err != nil {
				return false, err
			}
		}
	}
	return c.op.cost != nil && c.op.cost(c) <= shortCost, nil
}

func (r *runner) Specs() []Spec { return r.shapes.specs() }

func (r *runner) OutputBytes() (bytes int64) {
	for _, spec := range r.shapes.outputs {
		if count, err := dense.Count(spec.Shape); err == nil && !spec.UnknownRank {
			bytes += int64(count * spec.DType.Size())
		}
	}
	return bytes
}

func (r *runner) Run(ctx context.Context) (_ []*tensor.Tensor, err error) {
	k := r.kernelContext()
	defer k.recoverNoRoom(&err)
	k.ctx = ctx
	if err := k.shapes.op.def.Kernel(k); err != nil {
		return nil, err
	}
	for i := range k.outputs {
		spec := &k.shapes.outputs[i]
		if k.outputs[i] == nil && spec.Known() && slices.Contains(spec.Shape, 0) {
			k.out(i) // a kernel need not ask for an output with no elements
		}
		d := (*dense.Tensor)(k.outputs[i])
		if !d.Valid() {
			return nil, errs.Invalid("the kernel did not give output %d", i)
		}
		if !spec.Admits(tensor.DType(d.Type()), d.Shape()) {
			return nil, errs.Invalid("the kernel gave %v as output %d, but the shape rule said %v", SpecOf(k.outputs[i]), i, *spec)
		}
		if k.budget != nil && !k.shapes.op.traits.Builtin && !k.isInput(d) {
			if err := k.budget.Adopt(d); err != nil {
				return nil, err
			}
		}
	}
	return k.outputs, nil
}

// isInput reports whether d's elements are among those of an input.
func (k *KernelContext) isInput(d *dense.Tensor) bool {
	return slices.ContainsFunc(k.shapes.inputs, func(in Spec) bool { return d.Within((*dense.Tensor)(in.Value).Bytes()) })
}

func (r *runner) Round() (request groups.Request, assemble opcore.Assemble, err error) {
	k := r.kernelContext()
	defer k.recoverNoRoom(&err)
	request, assemble = k.shapes.op.round(k)
	return request, assemble, nil
}

func (r *runner) kernelContext() *KernelContext {
	r.outputs = extended(r.outputs, len(r.shapes.outputs))
	return (*KernelContext)(r)
}

func (r *runner) End() {
	c := &r.shapes
	if c.op == nil {
		return
	}
	c.inputs, c.outputs, r.outputs = emptied(c.inputs), emptied(c.outputs), emptied(r.outputs)
	c.lengths = c.lengths[:0]
	c.op, c.attrs, r.ctx = nil, Attrs{}, nil
}
