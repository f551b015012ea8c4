package loops

import (
	"math"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// Quantize rounds the matrix w to int8 multiples of a scale for each row, or else for each
// column. The scales are float64 if w is, and otherwise float32.
func Quantize(levels, scales, w Array, byRow bool) error {
	clear(scales.Data)
	if len(w.Data) == 0 {
		return nil
	}
	if w.Type == elem.Float64 {
		return quantize[float64](levels, scales, w, byRow)
	}
	return quantize[float32](levels, scales, w, byRow)
}

func quantize[T float](levels, scales, w Array, byRow bool) error {
	rows, cols, scale := w.Shape[0], w.Shape[1], values[T](scales)
	room, s := borrow[T](cols)
	defer s.release()
	row := func(i int) []T {
		if !isHalf(w.Type) {
			return values[T](w)[i*cols:][:cols]
		}
		kernels.Widen(w.Type, elem.Slice[float32](elem.Bytes(room)), values[uint16](w)[i*cols:][:cols])
		return room
	}
	rowStep, colStep := 0, 1
	if byRow {
		rowStep, colStep = 1, 0
	}
	for i := range rows {
		for j, v := range row(i) {
			if v-v != 0 {
				return errs.Invalid("the weight at [%d %d] is %v", i, j, v)
			}
			if size, most := T(math.Abs(float64(v))), &scale[i*rowStep+j*colStep]; size > *most {
				*most = size
			}
		}
	}
	for i := range scale {
		scale[i] /= math.MaxInt8
	}
	for i := range rows {
		dst := values[int8](levels)[i*cols:][:cols]
		for j, v := range row(i) {
			dst[j] = 0
			if unit := scale[i*rowStep+j*colStep]; unit > 0 {
				// A subnormal scale is coarse enough to take a level out of range.
				dst[j] = int8(min(max(int(math.RoundToEven(float64(v)/float64(unit))), -math.MaxInt8), math.MaxInt8))
			}
		}
	}
	return nil
}
