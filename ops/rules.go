package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file holds what the shape rules and kernels of many numerical ops share.

// A typeClass is the set of element types that an input may have.
type typeClass struct {
	name string
	has  func(elem.Type) bool
}

var (
	anyType      = typeClass{"any element type", elem.Type.Valid}
	boolTypes    = typeClass{"bools", func(t elem.Type) bool { return t == elem.Bool }}
	integerTypes = typeClass{"integers", elem.Type.IsInteger}
	floatTypes   = typeClass{"floating-point numbers", elem.Type.IsFloat}
	numberTypes  = typeClass{"numbers", func(t elem.Type) bool { return t.IsInteger() || t.IsFloat() }}
)

// require checks that specs have one element type, which is in the class.
func (class typeClass) require(specs ...Spec) error {
	for i := range specs {
		if specs[i].DType != specs[0].DType {
			return fmt.Errorf("%v and %v have different element types: cast one of them", specs[0], specs[i])
		}
	}
	if !class.has(elem.Type(specs[0].DType)) {
		return fmt.Errorf("needs %s, not %v", class.name, specs[0])
	}
	return nil
}

// sameShapeRule describes an output of the type and shape of the one input.
func sameShapeRule(class typeClass) func(*ShapeContext) error {
	return func(c *ShapeContext) error {
		c.SetOutput(0, c.inputs[0])
		return class.require(c.inputs[0])
	}
}

// broadcastInputs describes an output of type t, to whose shape all the inputs
// broadcast.
func (c *ShapeContext) broadcastInputs(t tensor.DType) error {
	out := &c.outputs[0]
	out.DType = t
	for i := range c.inputs {
		in := &c.inputs[i]
		if len(in.Shape) == 0 && !in.UnknownRank {
			continue
		}
		shape, ok := c.broadcastShapes(out.Shape, in.Shape)
		if !ok {
			return fmt.Errorf("shapes %v and %v do not broadcast", out.Shape, in.Shape)
		}
		out.Shape, out.UnknownRank = shape, out.UnknownRank || in.UnknownRank
	}
	if out.UnknownRank {
		out.Shape = nil
	}
	return nil
}

// broadcastShapes applies NumPy's rule. The result may be a or b itself.
func (c *ShapeContext) broadcastShapes(a, b tensor.Shape) (tensor.Shape, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	if a[len(a)-len(b):].Equal(b) {
		return a, true
	}
	out := c.copyShape(a)
	tail := out[len(a)-len(b):]
	for i, n := range b {
		switch m := tail[i]; {
		case m == n || n == 1:
		case m == 1 || m == tensor.Unknown:
			tail[i] = n
		case n != tensor.Unknown:
			return nil, false
		}
	}
	return out, true
}

// copyShape joins parts into a shape that the rule may change.
func (c *ShapeContext) copyShape(parts ...[]int) tensor.Shape {
	rank := 0
	for _, part := range parts {
		rank += len(part)
	}
	out := c.newShape(rank)[:0]
	for _, part := range parts {
		out = append(out, part...)
	}
	return out
}

// unknownShape returns a shape of which only the rank is known.
func (c *ShapeContext) unknownShape(rank int) tensor.Shape {
	out := c.newShape(rank)
	for i := range out {
		out[i] = tensor.Unknown
	}
	return out
}

// sameLength returns what is known of a length that must equal both m and n.
func sameLength(m, n int) (int, bool) {
	return max(m, n), m == n || m == tensor.Unknown || n == tensor.Unknown
}

// axisIndex returns the place in shape of an axis, which may count from the end.
func axisIndex(axis int, shape tensor.Shape) (int, error) {
	if axis < -len(shape) || axis >= len(shape) {
		return 0, fmt.Errorf("shape %v has no axis %d", shape, axis)
	}
	return fromStart(axis, len(shape)), nil
}

// fromStart resolves a position among n, which counts from the end if negative.
func fromStart(position, n int) int {
	if position < 0 {
		return position + n
	}
	return position
}

// axisOf returns the "axis" attribute, once a shape rule has checked it against
// the first input.
func (k *KernelContext) axisOf() int {
	return fromStart(Attr[int](k.Attrs(), "axis"), k.Input(0).Rank())
}

// array views input i.
func (k *KernelContext) array(i int) loops.Array { return loops.Of(k.in(i)) }

// result allocates the only output, and views it.
func (k *KernelContext) result() loops.Array {
	if k.memory == nil {
		return loops.Fresh(k.out(0))
	}
	return loops.Of(k.out(0))
}

// dtypeAttr returns the "dtype" attribute, if it is an element type.
func (c *ShapeContext) dtypeAttr() (tensor.DType, error) {
	t := Attr[tensor.DType](c.attrs, "dtype")
	if !elem.Type(t).Valid() {
		return 0, fmt.Errorf("%v is not an element type", t)
	}
	return t, nil
}
