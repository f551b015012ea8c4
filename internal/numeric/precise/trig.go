package precise

import (
	"math"
	"math/bits"
)

// Sin returns the sine of x, in radians.
func Sin(x float64) float64 {
	y := turned(math.Abs(x), 0)
	if math.Signbit(x) {
		return -y
	}
	return y
}

// Cos returns the cosine of x, in radians.
func Cos(x float64) float64 { return turned(math.Abs(x), 1) }

// turned returns the sine of x plus so many quarter turns. x is not negative.
func turned(x float64, quarters uint64) float64 {
	switch {
	case x <= math.Pi/4:
	case x < 1<<40:
		k := math.RoundToEven(x * (2 / math.Pi))
		second := product(k, halfPi.lo)
		r := sum(math.FMA(-k, halfPi.hi, x), -second.hi)
		x, quarters = r.hi+(r.lo-second.lo-k*halfPiRest), quarters+uint64(k)
	case x <= math.MaxFloat64:
		k, r := reduceLarge(x)
		x, quarters = r, quarters+k
	default:
		return math.NaN()
	}
	var y float64
	if quarters&1 == 0 {
		y = math.Sin(x)
	} else {
		y = math.Cos(x)
	}
	if quarters&2 != 0 {
		return -y
	}
	return y
}

var halfPi = pair{math.Pi / 2, 0x1.1a62633145c07p-54}

const halfPiRest = -0x1.f1976b7ed8fbcp-110

// twoOverPi holds the bits of 2/π, with the point after the first word.
var twoOverPi = [...]uint64{0,
	0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
	0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
	0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
	0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
}

// reduceLarge writes x as k quarter turns, modulo 4, plus an r of at most π/4.
// It multiplies x's mantissa by the 192 bits of 2/π that matter: earlier ones
// give whole turns, and no float64 comes close enough to a zero for later ones.
func reduceLarge(x float64) (k uint64, r float64) {
	fraction, exponent := math.Frexp(x)
	mantissa, first := uint64(fraction*(1<<53)), uint(exponent-53-2+64)
	word := func(i uint) uint64 {
		at, shift := first/64+i, first%64
		return twoOverPi[at]<<shift | twoOverPi[at+1]>>(64-shift)
	}
	carried, low := bits.Mul64(mantissa, word(2))
	high, middle := bits.Mul64(mantissa, word(1))
	middle, carry := bits.Add64(middle, carried, 0)
	high += mantissa*word(0) + carry

	// The point is after two bits. Read as signed, the rest is the distance from the nearest k.
	k = (high + 1<<61) >> 62
	quarter := sum(float64(int64(high<<2)>>13)*0x1p-51, float64(high&(1<<11-1)<<40|middle>>24)*0x1p-102)
	quarter = quarter.plus(pair{hi: float64(middle<<40|low>>24) * 0x1p-166})
	angle := quarter.times(halfPi)
	return k, angle.hi + angle.lo
}
