package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// These two ops give only indices. A GatherAlong gives the values, and so their gradient.

var sortOp = builtin(perElement(60), Def{
	Name:       enginePrefix + "Sort",
	Inputs:     1,
	Attrs:      NewAttrs("axis", -1, "descending", false),
	Shape:      func(c *ShapeContext) error { return c.ordered(tensor.Unknown) },
	Kernel:     func(k *KernelContext) error { return k.order(Attr[bool](k.Attrs(), "descending")) },
	NoGradient: true,
})

var topKOp = builtin(perElement(60), Def{
	Name:   enginePrefix + "TopK",
	Inputs: 1,
	Attrs:  NewAttrs("k", 1, "axis", -1),
	Shape: func(c *ShapeContext) error {
		k := Attr[int](c.attrs, "k")
		if k < 0 {
			return fmt.Errorf("k is %d, but cannot be negative", k)
		}
		return c.ordered(k)
	},
	Kernel:     func(k *KernelContext) error { return k.order(true) },
	NoGradient: true,
})

// ordered describes the indices of the first k elements, or of all for tensor.Unknown.
func (c *ShapeContext) ordered(k int) error {
	x := c.inputs[0]
	if !x.UnknownRank {
		axis, err := axisIndex(Attr[int](c.attrs, "axis"), x.Shape)
		if err != nil {
			return err
		}
		if n := x.Shape[axis]; n != tensor.Unknown && k > n {
			return fmt.Errorf("k is %d, but axis %d of shape %v has only %d elements", k, axis, x.Shape, n)
		} else if k != tensor.Unknown {
			x.Shape = c.copyShape(x.Shape)
			x.Shape[axis] = k
		}
	}
	x.DType = tensor.Int64
	c.SetOutput(0, x)
	return numberTypes.require(c.inputs[0])
}

func (k *KernelContext) order(descending bool) error {
	return loops.Order(k.Context(), k.cores, k.result(), k.array(0), k.axisOf(), descending)
}

// A SortOption changes the order of [Sort].
type SortOption uint64

// Descending puts the greatest first.
const Descending SortOption = 1

// Sort returns the numbers x in ascending order along an axis, and the int64 index
// that each had. Equal ones keep their order, and a NaN is above all numbers.
func Sort(d Dispatcher, x Handle, axis int, opts ...SortOption) (values, indices Handle) {
	for _, opt := range opts {
		if opt != Descending {
			failed := fail(d, errs.Invalid("%s: %d is not an option", sortOp.Name(), opt))
			return failed, failed
		}
	}
	indices = apply(d, sortOp, NewAttrs("axis", axis, "descending", len(opts) > 0), x)
	return GatherAlong(d, x, indices, axis), indices
}

// TopK returns the first k entries that [Sort] gives with [Descending], without
// sorting the rest. The axis must have at least k.
func TopK(d Dispatcher, x Handle, k, axis int) (values, indices Handle) {
	indices = apply(d, topKOp, NewAttrs("k", k, "axis", axis), x)
	return GatherAlong(d, x, indices, axis), indices
}
