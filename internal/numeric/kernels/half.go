package kernels

import (
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// Widen converts src, of type float16 or bfloat16, to float32, which is exact.
func Widen(t elem.Type, dst []float32, src []uint16) {
	Cast(elem.Float32).On(t).Run(elem.Bytes(slices.Clip(dst)[:len(src)]), elem.Bytes(src))
}

// Narrow converts src to float16 or bfloat16. It rounds to nearest, ties to
// even, and a NaN stays a NaN.
func Narrow(t elem.Type, dst []uint16, src []float32) {
	Cast(t).On(elem.Float32).Run(elem.Bytes(slices.Clip(dst)[:len(src)]), elem.Bytes(src))
}

func defineHalves(t elem.Type, widen func([]float32, []uint16), narrow func([]uint16, []float32)) {
	defineUnary(Cast(elem.Float32), t, widen)
	defineUnary(Cast(t), elem.Float32, narrow)
	for f, pairs := range map[*Function]func(dst, a, b []float32){Add: addPairs[float32], Sub: subPairs[float32], Mul: mulPairs[float32], Div: divPairs[float32]} {
		defineBinary(f, t, func(dst, a, b []uint16) {
			var space [2][goBlock]float32
			wide := unescaped(&space)
			for at := 0; at < len(dst); at += goBlock {
				n := min(goBlock, len(dst)-at)
				widen(wide[0][:], a[at:at+n])
				widen(wide[1][:], b[at:at+n])
				pairs(wide[0][:n], wide[0][:], wide[1][:])
				narrow(dst[at:], wide[0][:n])
			}
		})
	}
}

// BFloat16FromFloat32 narrows one value to bfloat16, as Narrow does.
func BFloat16FromFloat32(f float32) uint16 {
	const quiet = 0x40
	b := math.Float32bits(f)
	if f != f {
		return uint16(b>>16) | quiet // its payload may lie wholly in the bits dropped
	}
	return uint16((b + 0x7fff + b>>16&1) >> 16)
}

func widenFloat16Go(dst []float32, src []uint16) {
	for i, h := range src {
		dst[i] = float16.Frombits(h).Float32()
	}
}

func widenBFloat16Go(dst []float32, src []uint16) {
	for i, h := range src {
		dst[i] = math.Float32frombits(uint32(h) << 16)
	}
}

func narrowFloat16Go(dst []uint16, src []float32) {
	for i, f := range src {
		dst[i] = float16.Fromfloat32(f).Bits()
	}
}

func narrowBFloat16Go(dst []uint16, src []float32) {
	for i, f := range src {
		dst[i] = BFloat16FromFloat32(f)
	}
}
