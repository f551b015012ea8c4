package kernels

import (
	"math"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A halfFormat models a 16-bit float by arithmetic, not by moving bits.
type halfFormat struct{ fractionBits, bias int }

func formatOf(t elem.Type) halfFormat {
	if t == elem.Float16 {
		return halfFormat{10, 15}
	}
	return halfFormat{7, 127}
}

func (f halfFormat) inf() uint16 { return uint16(2*f.bias+1) << f.fractionBits }

func (f halfFormat) decode(h uint16) float64 {
	sign := 1 - 2*float64(h>>15)
	h &= 0x7fff
	exponent, fraction := int(h>>f.fractionBits), float64(h&(1<<f.fractionBits-1))
	switch {
	case h > f.inf():
		return math.NaN()
	case h == f.inf():
		return math.Inf(int(sign))
	case exponent == 0:
		return sign * math.Ldexp(fraction, 1-f.bias-f.fractionBits)
	}
	return sign * math.Ldexp(1+math.Ldexp(fraction, -f.fractionBits), exponent-f.bias)
}

func (f halfFormat) encode(x float64) uint16 {
	sign := uint16(math.Float64bits(x)>>63) << 15
	switch {
	case math.IsNaN(x):
		return 0x7fff
	case math.IsInf(x, 0):
		return sign | f.inf()
	}
	exponent := max(math.Ilogb(x), 1-f.bias)
	steps := int(math.RoundToEven(math.Ldexp(math.Abs(x), f.fractionBits-exponent)))
	return sign | uint16(min((exponent+f.bias-1)<<f.fractionBits+steps, int(f.inf())))
}

var halves = []elem.Type{elem.Float16, elem.BFloat16}

func TestWidenEveryValue(t *testing.T) {
	for _, typ := range halves {
		src, want := make([]uint16, 1<<16), make([]float32, 1<<16)
		for i := range src {
			src[i], want[i] = uint16(i), float32(formatOf(typ).decode(uint16(i)))
		}
		eachVariant(t, func(t *testing.T) {
			rng := newRand()
			for _, n := range append(lengths, len(src)) {
				at := rng.IntN(len(src) - n + 1)
				got := guarded(t, rng, make([]float32, n))
				Widen(typ, got, guarded(t, rng, src[at:at+n]))
				wantFloats(t, typ.String(), got, want[at:at+n])
			}
		})
	}
}

func TestNarrowRoundsToNearestEven(t *testing.T) {
	for _, typ := range halves {
		format := formatOf(typ)
		src := append([]float32{math.Float32frombits(0x7f800001), math.Float32frombits(0xffffffff), 65519.996, 65520}, specials...)
		for h := 0; h < 1<<16; h += 3 { // values, ties, and the neighbours of ties
			tie := float32((format.decode(uint16(h)) + format.decode(uint16(h+1))) / 2)
			src = append(src, float32(format.decode(uint16(h))), tie, math.Nextafter32(tie, inf32), math.Nextafter32(tie, -inf32))
		}
		want := make([]uint16, len(src))
		for i, x := range src {
			want[i] = format.encode(float64(x))
		}
		eachVariant(t, func(t *testing.T) {
			rng := newRand()
			for _, n := range append(lengths, len(src)) {
				got := guarded(t, rng, make([]uint16, n))
				Narrow(typ, got, guarded(t, rng, src[:n]))
				for i, h := range got {
					if h != want[i] && (h&0x7fff <= format.inf() || src[i] == src[i]) {
						t.Fatalf("%v of %v is %#x, want %#x", typ, src[i], h, want[i])
					}
				}
			}
		})
	}
}
