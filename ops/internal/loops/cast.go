package loops

import (
	"math"
	"math/bits"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

var casters = [...]func(out, in Array){
	elem.Bool: castFrom[uint8],
	elem.Int8: castFrom[int8], elem.Int16: castFrom[int16], elem.Int32: castFrom[int32], elem.Int64: castFrom[int64],
	elem.Uint8: castFrom[uint8], elem.Uint16: castFrom[uint16], elem.Uint32: castFrom[uint32], elem.Uint64: castFrom[uint64],
	elem.Float32: castFrom[float32], elem.Float64: castFrom[float64],
}

// Cast converts in to out's type.
func Cast(out, in Array) {
	x := widen(in)
	casters[x.Type](out, x.Array)
	x.release()
}

func castFrom[S number](out, in Array) {
	src, fromFloat := values[S](in), in.Type.IsFloat()
	switch out.Type {
	case elem.Bool:
		dst := values[bool](out)
		for i, v := range src {
			dst[i] = v != 0
		}
	case elem.Int8:
		toInteger(values[int8](out), src, fromFloat, math.MinInt8, math.MaxInt8)
	case elem.Int16:
		toInteger(values[int16](out), src, fromFloat, math.MinInt16, math.MaxInt16)
	case elem.Int32:
		toInteger(values[int32](out), src, fromFloat, math.MinInt32, math.MaxInt32)
	case elem.Int64:
		toInteger(values[int64](out), src, fromFloat, math.MinInt64, math.MaxInt64)
	case elem.Uint8:
		toInteger(values[uint8](out), src, fromFloat, 0, math.MaxUint8)
	case elem.Uint16:
		toInteger(values[uint16](out), src, fromFloat, 0, math.MaxUint16)
	case elem.Uint32:
		toInteger(values[uint32](out), src, fromFloat, 0, math.MaxUint32)
	case elem.Uint64:
		toInteger(values[uint64](out), src, fromFloat, 0, math.MaxUint64)
	case elem.Float32:
		convert(values[float32](out), src)
	case elem.Float64:
		convert(values[float64](out), src)
	default:
		wide := standIn(out)
		roundToOdd(values[float32](wide.Array), src, fromFloat)
		wide.finish(out)
	}
}

func convert[D, S number](dst []D, src []S) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = D(v)
	}
}

// toInteger wraps integers and saturates floats. Go leaves the conversion of a
// float that does not fit to the CPU, so none is ever converted.
func toInteger[D integer, S number](dst []D, src []S, fromFloat bool, lowest, highest D) {
	if !fromFloat {
		convert(dst, src)
		return
	}
	for i, v := range src {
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

// roundToOdd truncates to float32 and sets the last bit if anything was lost.
// Rounding that to a half gives what rounding the original would; going by the
// nearest float32 could turn a near tie into a tie.
func roundToOdd[S number](dst []float32, src []S, fromFloat bool) {
	for i, v := range src {
		switch {
		case fromFloat:
			dst[i] = oddFromFloat(float64(v))
		case v < 0:
			dst[i] = -oddFromInteger(-uint64(int64(v)))
		default:
			dst[i] = oddFromInteger(uint64(v))
		}
	}
}

func oddFromFloat(v float64) float32 {
	nearest := float32(v)
	if float64(nearest) == v || v != v {
		return nearest
	}
	pattern := math.Float32bits(nearest)
	if math.Abs(float64(nearest)) > math.Abs(v) {
		pattern--
	}
	return math.Float32frombits(pattern | 1)
}

func oddFromInteger(v uint64) float32 {
	const precision = 24
	last := uint64(1) << max(bits.Len64(v)-precision, 0)
	if lost := v & (last - 1); lost != 0 {
		v = (v - lost) | last
	}
	return float32(v)
}
