package kernels

import (
	"math"
	"math/bits"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

var casts [elem.Float64 + 1]Function

// Cast returns the conversion to type t. To a float, a number rounds to the nearest. To an
// integer, an integer wraps, and a float rounds toward zero and stops at the ends of the
// range, with NaN as 0. A 16-bit float converts only to and from float32.
func Cast(t elem.Type) *Function { return &casts[t] }

// ToOdd cuts a number to a float32 of 13 digits, and sets the last if anything was lost.
// Rounding that to a 16-bit float gives what rounding the number would. Going by the
// nearest float32 could turn a near tie into a tie.
var ToOdd = new(Function)

func defineCasts[S number](t elem.Type) {
	defineUnary(Cast(elem.Bool), t, func(dst []bool, x []S) {
		for i, v := range x {
			dst[i] = v != 0
		}
	})
	defineUnary(Cast(elem.Int8), t, toInteger[int8, S](math.MinInt8, math.MaxInt8))
	defineUnary(Cast(elem.Int16), t, toInteger[int16, S](math.MinInt16, math.MaxInt16))
	defineUnary(Cast(elem.Int32), t, toInteger[int32, S](math.MinInt32, math.MaxInt32))
	defineUnary(Cast(elem.Int64), t, toInteger[int64, S](math.MinInt64, math.MaxInt64))
	defineUnary(Cast(elem.Uint8), t, toInteger[uint8, S](0, math.MaxUint8))
	defineUnary(Cast(elem.Uint16), t, toInteger[uint16, S](0, math.MaxUint16))
	defineUnary(Cast(elem.Uint32), t, toInteger[uint32, S](0, math.MaxUint32))
	defineUnary(Cast(elem.Uint64), t, toInteger[uint64, S](0, math.MaxUint64))
	defineUnary(Cast(elem.Float32), t, convertEach[float32, S])
	defineUnary(Cast(elem.Float64), t, convertEach[float64, S])
	defineUnary(ToOdd, t, toOddEach[S])
}

func convertEach[D, S number](dst []D, x []S) {
	dst = dst[:len(x)]
	for i, v := range x {
		dst[i] = D(v)
	}
}

// toInteger never converts a float that does not fit, because Go leaves that to the CPU.
func toInteger[D integer, S number](lowest, highest D) func(dst []D, x []S) {
	if !isFloat[S]() {
		return convertEach[D, S]
	}
	return func(dst []D, x []S) {
		for i, v := range x {
			switch f := float64(v); {
			case f != f:
				dst[i] = 0
			case f <= float64(lowest):
				dst[i] = lowest
			case f >= float64(highest):
				dst[i] = highest
			default:
				dst[i] = D(f)
			}
		}
	}
}

func toOddEach[S number](dst []float32, x []S) {
	const digits = 13
	odd := func(v uint64, width int) uint64 {
		lost := uint64(1)<<max(width-digits, 0) - 1
		return (v | (v&lost + lost)) &^ lost
	}
	for i, v := range x {
		switch magnitude := uint64(v); {
		case isFloat[S]():
			dst[i] = float32(math.Float64frombits(odd(math.Float64bits(float64(v)), 53)))
		case v < 0:
			dst[i] = -float32(odd(-magnitude, bits.Len64(-magnitude)))
		default:
			dst[i] = float32(odd(magnitude, bits.Len64(magnitude)))
		}
	}
}
