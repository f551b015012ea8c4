package ops

import (
	"cmp"
	"fmt"

	"github.com/troupe-engine/troupe/ops/internal/loops"
)

// A Pooling describes the windows of [MaxPool2D] and [AvgPool2D]. Each pair is for the
// height and then the width. A window that would reach past the padding is left out.
type Pooling struct {
	_ [0]func() // not comparable, so that any field can be added

	Size [2]int
	// Stride is how far the window moves. Zero means its size.
	Stride [2]int
	// Padding is how many pixels lie on either side of the image, up to half the size.
	Padding [2]int
}

func (p Pooling) attrs() Attrs {
	return NewAttrs("size", p.Size[:], "stride", []int{cmp.Or(p.Stride[0], p.Size[0]), cmp.Or(p.Stride[1], p.Size[1])}, "padding", p.Padding[:])
}

// Each op is linear in its first input, and its last is the images. MaxPool2D picks from
// the first where the last is greatest, so that it is also the gradient of its gradient.
var (
	maxPool2DOp     = builtin(poolCost, poolDef("MaxPool2D", true, false))
	maxPool2DGradOp = builtin(poolCost, poolDef("MaxPool2DGrad", true, true))
	avgPool2DOp     = builtin(poolCost, poolDef("AvgPool2D", false, false))
	avgPool2DGradOp = builtin(poolCost, poolDef("AvgPool2DGrad", false, true))
)

// MaxPool2D returns the greatest pixel of each window of float images of shape [batch
// channels height width]. The padding never wins, and a NaN always does. Of equal pixels,
// the first gets the gradient.
func MaxPool2D(d Dispatcher, images Handle, p Pooling) Handle {
	return apply(d, maxPool2DOp, p.attrs(), images, images)
}

// AvgPool2D is [MaxPool2D] for the mean of each window. The padding counts, as zeros.
func AvgPool2D(d Dispatcher, images Handle, p Pooling) Handle {
	return apply(d, avgPool2DOp, p.attrs(), images)
}

func poolCost(c *ShapeContext) float64 {
	size := c.attrs.ints("size")
	return perElement(4*float64(size[0])*float64(size[1]))(c) + 200
}

func poolDef(name string, picks, isGradient bool) Def {
	inputs := 1
	if picks || isGradient {
		inputs = 2
	}
	return Def{
		Name:   enginePrefix + name,
		Inputs: inputs,
		Attrs:  Pooling{Size: [2]int{1, 1}}.attrs(),
		Shape: func(c *ShapeContext) error {
			images := c.inputs[inputs-1]
			if err := c.pooled(images); err != nil {
				return err
			} else if isGradient {
				return c.undo()
			} else if !c.inputs[0].mayEqual(images) {
				return fmt.Errorf("cannot pick from %v by %v", c.inputs[0], images)
			}
			return nil
		},
		Kernel: func(k *KernelContext) error {
			var by loops.Array
			if picks {
				by = k.array(1)
			}
			return loops.Pool(k.sliding(), k.result(), k.array(0), by, isGradient)
		},
	}
}

func (c *ShapeContext) pooled(images Spec) error {
	s, badSetting := slidingOf(c.attrs)
	x, badImages := c.fourAxes(images, "images", imageAxes)
	if err := cmp.Or(floatTypes.require(images), badSetting, badImages); err != nil {
		return err
	}
	if 2*s.Padding[0] > s.Size[0] || 2*s.Padding[1] > s.Size[1] {
		return fmt.Errorf("the padding %v is more than half the size %v", s.Padding, s.Size)
	}
	shape, err := c.slide(s, x)
	c.outputs[0] = Spec{DType: images.DType, Shape: shape}
	return err
}

func init() {
	for op, transpose := range map[*Op]*Op{maxPool2DOp: maxPool2DGradOp, maxPool2DGradOp: maxPool2DOp, avgPool2DOp: avgPool2DGradOp, avgPool2DGradOp: avgPool2DOp} {
		op.chainFirst(func(d Dispatcher, b Backward) Handle {
			inputs := []Handle{b.Upstream[0], b.Inputs[len(b.Inputs)-1]}
			return apply(d, transpose, b.Attrs, inputs[:transpose.def.Inputs]...)
		})
	}
}
