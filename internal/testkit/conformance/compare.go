package conformance

import (
	"fmt"
	"math"

	"github.com/troupe-engine/troupe/tensor"
)

// A tolerance says how far a float may lie from the model's. With none, it must
// be the model's value correctly rounded, down to the sign of a zero.
type tolerance struct {
	// ulps counts in the type that the op computes in: float32 for the halves,
	// which also get one rounding of their own.
	ulps float64
	// scale gives the magnitudes at which ulps are measured, where cancellation
	// can make those larger than the result.
	scale func(in []array) array
}

// compare returns an error unless got is the model's answer for the inputs.
func (tol tolerance) compare(got *tensor.Tensor, want array, in []array) error {
	t := want.dtype
	if got.DType() != t || !got.Shape().Equal(want.shape) {
		return fmt.Errorf("got %v%v, want %v%v", got.DType(), got.Shape(), t, want.shape)
	}
	scale := want
	if tol.scale != nil && isFloat(t) {
		scale = tol.scale(in)
	}
	for i, word := range words(got) {
		w := want.values[i]
		if (word^bits(t, w))<<(64-8*t.Size()) == 0 {
			continue
		}
		if g := number(t, word); !isFloat(t) || !tol.admits(t, g, w, scale.values[i]) {
			return fmt.Errorf("element %d of %v is %v, want %v", i, got, g, w)
		}
	}
	return nil
}

func (tol tolerance) admits(t tensor.DType, got, want, scale float64) bool {
	if math.IsNaN(want) {
		return math.IsNaN(got)
	}
	if tol.ulps == 0 || math.IsInf(want, 0) {
		return false
	}
	var slack float64
	if t.Size() == 2 {
		slack, t = formats[t].ulp(want), tensor.Float32
	}
	return math.Abs(got-want) <= slack+tol.ulps*formats[t].ulp(scale)
}
