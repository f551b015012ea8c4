package ops

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/tensor"
)

// A Spec is what is known about a tensor before it has been computed.
type Spec struct {
	DType tensor.DType
	// Shape may hold tensor.Unknown. It is nil for a scalar or an unknown rank.
	Shape       tensor.Shape
	UnknownRank bool
	// Value is the tensor itself, where that is known.
	Value *tensor.Tensor
}

// SpecOf returns the Spec that knows all about t.
func SpecOf(t *tensor.Tensor) Spec { return Spec{DType: t.DType(), Shape: t.Shape(), Value: t} }

// Known reports whether the rank and every length are known.
func (s Spec) Known() bool { return !s.UnknownRank && !slices.Contains(s.Shape, tensor.Unknown) }

// Admits reports whether a tensor of that type and shape could be the one
// that s describes. An unknown length on either side matches any.
func (s Spec) Admits(t tensor.DType, shape tensor.Shape) bool {
	return s.DType == t && (s.UnknownRank || slices.EqualFunc(s.Shape, shape, func(a, b int) bool {
		return a == b || a == tensor.Unknown || b == tensor.Unknown
	}))
}

// String prints the type and shape, as in "float32[2 ?]", or "float32[...]"
// for an unknown rank.
func (s Spec) String() string {
	if s.UnknownRank {
		return s.DType.String() + "[...]"
	}
	return s.DType.String() + s.Shape.String()
}

func (s *Spec) check() error {
	switch {
	case !elem.Type(s.DType).Valid():
		return fmt.Errorf("%v is not an element type", s.DType)
	case s.UnknownRank && len(s.Shape) > 0:
		return fmt.Errorf("shape %v is given for an unknown rank", s.Shape)
	case len(s.Shape) > tensor.MaxRank:
		return fmt.Errorf("a shape of %d axes has more than the limit of %d", len(s.Shape), tensor.MaxRank)
	case s.Value != nil && !s.Admits(s.Value.DType(), (*dense.Tensor)(s.Value).Shape()):
		return fmt.Errorf("the value of a %v is a %v", *s, SpecOf(s.Value))
	}
	for _, n := range s.Shape {
		if n < tensor.Unknown {
			return fmt.Errorf("shape %v has a negative length", s.Shape)
		}
	}
	return nil
}

// A ShapeContext is what a shape rule sees. It is valid until the rule returns.
type ShapeContext struct {
	op      *Op
	attrs   Attrs
	inputs  []Spec // a built-in rule must not write to a Shape, which is the tensor's own
	outputs []Spec
	lengths []int // the memory behind newShape
	// replicas is 0 where the device is not known.
	replica, replicas int
}

// Attrs returns the op's attributes, with the defaults filled in.
func (c *ShapeContext) Attrs() Attrs { return c.attrs }

// NumInputs returns the number of inputs.
func (c *ShapeContext) NumInputs() int { return len(c.inputs) }

// Input describes input i.
func (c *ShapeContext) Input(i int) Spec { return c.inputs[i] }

// SetOutput describes output i. It ignores s.Value, so that passing it an
// input means "of the same type and shape".
func (c *ShapeContext) SetOutput(i int, s Spec) {
	s.Value = nil
	c.outputs[i] = s
}

// newShape returns rank zeros that last until the op ends, and allocates
// nothing once the device is warm.
func (c *ShapeContext) newShape(rank int) tensor.Shape {
	start := len(c.lengths)
	c.lengths = append(c.lengths, make([]int, rank)...)
	return c.lengths[start:len(c.lengths):len(c.lengths)]
}

func (c *ShapeContext) infer() error {
	c.outputs = extended(c.outputs, c.op.outputs(c.attrs))
	if err := c.op.def.Shape(c); err != nil {
		return err
	}
	for i := range c.outputs {
		if c.outputs[i].DType == 0 {
			return fmt.Errorf("the shape rule gave output %d no element type", i)
		}
		if err := c.outputs[i].check(); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

// specs returns a copy of the outputs that shares no memory with c.
func (c *ShapeContext) specs() []Spec {
	specs := slices.Clone(c.outputs)
	for i := range specs {
		specs[i].Shape = slices.Clone(specs[i].Shape)
	}
	return specs
}
