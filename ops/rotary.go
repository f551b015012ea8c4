package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

var rotaryOp = builtin(perElement(20), Def{
	Name:   enginePrefix + "Rotary",
	Inputs: 2,
	Attrs:  NewAttrs("frequencies", tensor.Vector([]float64{})),
	Shape:  rotaryShape,
	Kernel: func(k *KernelContext) error {
		loops.Rotary(k.cores, k.result(), k.array(0), k.array(1), dense.Data[float64](frequenciesOf(k.Attrs())))
		return nil
	},
})

// Rotary gives rotary positions to the floats x, which are [... positions heads size]. In each
// head, elements i and i+size/2 are a point, which it turns by the position times frequencies[i].
// That is how Hugging Face's models pair them. The angles are computed in float64.
//
// The positions are integers. They have the shape of x less its last two axes, or an end of that.
func Rotary(d Dispatcher, x, positions Handle, frequencies []float64) Handle {
	return apply(d, rotaryOp, NewAttrs("frequencies", tensor.Vector(frequencies)), x, positions)
}

func frequenciesOf(a Attrs) *dense.Tensor {
	return (*dense.Tensor)(Attr[*tensor.Tensor](a, "frequencies"))
}

func rotaryShape(c *ShapeContext) error {
	x, positions, frequencies := c.inputs[0], c.inputs[1], frequenciesOf(c.attrs)
	c.SetOutput(0, x)
	if t := tensor.DType(frequencies.Type()); t != tensor.Float64 {
		return fmt.Errorf("the frequencies must be float64, not %v", t)
	}
	if err := integerTypes.require(positions); err != nil {
		return fmt.Errorf("the tensor of positions %w", err)
	}
	if err := floatTypes.require(x); err != nil || x.UnknownRank {
		return err
	}
	leading := len(x.Shape) - 2
	if leading < 0 {
		return fmt.Errorf("needs [... positions heads size], not %v", x)
	}
	if _, same := sameLength(x.Shape[leading+1], 2*frequencies.Len()); !same {
		return fmt.Errorf("%d frequencies turn heads of size %d, not those of %v", frequencies.Len(), 2*frequencies.Len(), x)
	}
	if rank := len(positions.Shape); rank > leading || !positions.Admits(positions.DType, x.Shape[leading-rank:leading]) {
		return fmt.Errorf("%v needs positions of shape %v, or of an end of that, not %v", x, x.Shape[:leading], positions.Shape)
	}
	return nil
}

func init() {
	rotaryOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		var back []float64
		for _, frequency := range dense.Data[float64](frequenciesOf(b.Attrs)) {
			back = append(back, -frequency)
		}
		return Rotary(d, b.Upstream[0], b.Inputs[1], back)
	})
}
