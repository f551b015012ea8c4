package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file holds what convolution and pooling share.

// maxSliding bounds a window's settings, so that no position overflows.
const maxSliding = 1 << 24

// slidingOf reads those settings of a window that attrs has.
func slidingOf(attrs Attrs) (s loops.Sliding, err error) {
	s.Dilation = [2]int{1, 1}
	for _, setting := range []struct {
		name  string
		least int
		pair  *[2]int
	}{{"size", 1, &s.Size}, {"stride", 1, &s.Stride}, {"padding", 0, &s.Padding}, {"dilation", 1, &s.Dilation}} {
		if attrs.get(setting.name) == nil {
			continue
		}
		pair := attrs.ints(setting.name)
		if len(pair) != 2 || min(pair[0], pair[1]) < setting.least || max(pair[0], pair[1]) > maxSliding {
			return s, fmt.Errorf("the %s is %v, but must be two numbers from %d to %d", setting.name, pair, setting.least, maxSliding)
		}
		*setting.pair = [2]int(pair)
	}
	return s, nil
}

// sliding is slidingOf for a kernel.
func (k *KernelContext) sliding() loops.Sliding {
	s, _ := slidingOf(k.Attrs()) // the shape rule has passed
	s.Context, s.Cores = k.Context(), k.cores
	return s
}

// fourAxes returns the shape of x, whose axes are as described.
func (c *ShapeContext) fourAxes(x Spec, what, axes string) (tensor.Shape, error) {
	if x.UnknownRank {
		return c.unknownShape(4), nil
	} else if len(x.Shape) != 4 {
		return nil, fmt.Errorf("the %s must have the axes [%s], and are %v", what, axes, x)
	}
	return x.Shape, nil
}

const imageAxes = "batch channels height width"

// slide returns the shape of images with a pixel for each place of the window.
func (c *ShapeContext) slide(s loops.Sliding, images tensor.Shape) (tensor.Shape, error) {
	out := c.copyShape(images)
	for i, n := range images[2:] {
		switch last := n + 2*s.Padding[i] - 1; {
		case n == tensor.Unknown || s.Size[i] == tensor.Unknown:
			out[2+i] = tensor.Unknown
		case n == 0 || s.Size[i] == 0:
			return nil, fmt.Errorf("neither the window %v nor the images %v may lack pixels", tensor.Shape(s.Size[:]), images)
		case last < 0 || s.Size[i]-1 > last/s.Dilation[i]:
			return nil, fmt.Errorf("the window %v, with the dilation %v, does not fit in the images %v with the padding %v", tensor.Shape(s.Size[:]), s.Dilation, images, s.Padding)
		default:
			out[2+i] = (last-(s.Size[i]-1)*s.Dilation[i])/s.Stride[i] + 1
		}
	}
	return out, nil
}
