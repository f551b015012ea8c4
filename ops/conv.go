package ops

import (
	"cmp"
	"fmt"

	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Convolution says how [Conv2D] moves its filters. Each pair is for the height and
// then the width. The zero value moves them a pixel at a time, inside the image.
type Convolution struct {
	_ [0]func() // not comparable, so that any field can be added

	// Stride is how far a filter moves. Zero means 1.
	Stride [2]int
	// Padding is how many zeros lie on either side of the image.
	Padding [2]int
	// Dilation is how far apart a filter's weights lie. Zero means 1.
	Dilation [2]int
	// Groups cuts the channels and the filters into so many parts, and gives each
	// part of the filters only its part of the channels. Zero means 1.
	Groups int
}

var convAttrs = NewAttrs("stride", []int{1, 1}, "padding", []int{0, 0}, "dilation", []int{1, 1}, "groups", 1)

var conv2DOp = builtin(convCost, Def{
	Name:   enginePrefix + "Conv2D",
	Inputs: 2,
	Attrs:  convAttrs,
	Shape:  func(c *ShapeContext) error { return c.convolved(c.inputs[0], c.inputs[1]) },
	Kernel: func(k *KernelContext) error { return k.convolve(loops.TheResult, k.result(), k.array(0), k.array(1)) },
})

// These take the gradient of a Conv2D's result, the operand whose gradient they give, and the other.
var (
	conv2DImagesGradOp = builtin(convCost, Def{
		Name:   enginePrefix + "Conv2DImagesGrad",
		Inputs: 3,
		Attrs:  convAttrs,
		Shape:  func(c *ShapeContext) error { return cmp.Or(c.convolved(c.inputs[1], c.inputs[2]), c.undo()) },
		Kernel: func(k *KernelContext) error { return k.convolve(loops.TheImages, k.array(0), k.result(), k.array(2)) },
	})
	conv2DFiltersGradOp = builtin(convCost, Def{
		Name:   enginePrefix + "Conv2DFiltersGrad",
		Inputs: 3,
		Attrs:  convAttrs,
		Shape:  func(c *ShapeContext) error { return cmp.Or(c.convolved(c.inputs[2], c.inputs[1]), c.undo()) },
		Kernel: func(k *KernelContext) error { return k.convolve(loops.TheFilters, k.array(0), k.array(2), k.result()) },
	})
)

// Conv2D slides filters of shape [outputs channels/groups h w] over float images of shape
// [batch channels height width], and returns [batch outputs height' width']. As is usual
// in neural networks, it does not flip the filters.
func Conv2D(d Dispatcher, images, filters Handle, c Convolution) Handle {
	orOnes := func(pair [2]int) []int { return []int{cmp.Or(pair[0], 1), cmp.Or(pair[1], 1)} }
	attrs := NewAttrs("stride", orOnes(c.Stride), "padding", c.Padding[:], "dilation", orOnes(c.Dilation), "groups", cmp.Or(c.Groups, 1))
	return apply(d, conv2DOp, attrs, images, filters)
}

// convCost is a bound: no element of the result meets more weights than there are.
func convCost(c *ShapeContext) float64 {
	return 500 + visits(c.inputs)*(visits(c.inputs)+visits(c.outputs))
}

func (c *ShapeContext) convolved(images, filters Spec) error {
	s, badSetting := slidingOf(c.attrs)
	x, badImages := c.fourAxes(images, "images", imageAxes)
	w, badFilters := c.fourAxes(filters, "filters", "outputs channels height width")
	if err := cmp.Or(floatTypes.require(images, filters), badSetting, badImages, badFilters); err != nil {
		return err
	}
	switch groups := Attr[int](c.attrs, "groups"); {
	case groups < 1:
		return fmt.Errorf("there cannot be %d groups", groups)
	case max(x[1], 0)%groups != 0 || max(w[0], 0)%groups != 0:
		return fmt.Errorf("the channels of the images %v and the filters %v do not divide into %d groups", images, filters, groups)
	case x[1] != tensor.Unknown && w[1] != tensor.Unknown && x[1]/groups != w[1]:
		return fmt.Errorf("the images %v give each filter %d channels, but the filters %v take %d", images, x[1]/groups, filters, w[1])
	}
	s.Size = [2]int(w[2:])
	shape, err := c.slide(s, x)
	if err == nil {
		shape[1] = w[0]
		c.outputs[0] = Spec{DType: images.DType, Shape: shape}
	}
	return err
}

func (k *KernelContext) convolve(unknown loops.Unknown, result, images, filters loops.Array) error {
	s := k.sliding()
	s.Size = [2]int(filters.Shape[2:])
	return loops.Convolve(s, Attr[int](k.Attrs(), "groups"), unknown, result, images, filters)
}

func init() {
	gradientOps := [...]*Op{conv2DImagesGradOp, conv2DFiltersGradOp}
	conv2DOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		return apply(d, gradientOps[i], b.Attrs, b.Upstream[0], b.Inputs[i], b.Inputs[1-i])
	})
	for operand, op := range gradientOps {
		op.chainEach(func(d Dispatcher, b Backward, i int) Handle {
			u, g, other := b.Upstream[0], b.Inputs[0], b.Inputs[2]
			switch i {
			case 0:
				operands := [2]Handle{other, other}
				operands[operand] = u
				return apply(d, conv2DOp, b.Attrs, operands[:]...)
			case 2:
				return apply(d, gradientOps[1-operand], b.Attrs, g, other, u)
			}
			return Handle{}
		})
	}
}
