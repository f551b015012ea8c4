package main

import (
	"math"
	"slices"
	"strings"
)

// castName makes part of a name from the expression for a cast.
var castName = strings.NewReplacer("Cast(elem.", "to", ")", "From")

func (f *file) casts() {
	unchanged := func(x value) value { return x }
	cast := func(to, from elemType, laneBits int, body func(value) value) {
		m := unary(from, "Cast(elem."+to.name+")", body).giving(to)
		m.laneBits = laneBits
		f.mapping(m)
	}
	for _, half := range halves {
		cast(float32s, half, 32, unchanged)
		cast(half, float32s, 32, unchanged)
	}
	numbers := slices.Concat(integers, floats)
	for _, from := range numbers {
		cast(bools, from, from.laneBits(), func(x value) value { return from.equal(x, x.k.of(0)).pick(no, yes) })
		for _, to := range numbers {
			laneBits := max(from.laneBits(), to.laneBits())
			switch {
			case to == from:
			case to.float == from.float:
				cast(to, from, laneBits, unchanged)
			case to == uint64s || from == uint64s || from == int64s && to == float32s:
				// No lane holds these exactly.
			case to == uint32s:
				cast(to, from, 64, to.fromFloat)
			case from == uint32s:
				cast(to, from, 64, from.toFloat)
			case to.float:
				cast(to, from, laneBits, from.toFloat)
			default:
				cast(to, from, laneBits, to.fromFloat)
			}
		}
	}
	f.mapping(unary(float64s, "ToOdd", toOdd).giving(float32s))
	for _, t := range []elemType{int32s, uint32s} {
		f.mapping(unary(t, "ToOdd", func(x value) value { return toOdd(t.toFloat(x)) }).giving(float32s).inFloat64())
	}
}

// toFloat converts integers of type t.
func (t elemType) toFloat(x value) value {
	if x.k.has(opToFloat) || t.size == 8 {
		return x.k.do(opToFloat, x)
	}
	return x.intAdd(x.k.rounder()).sub(x.k.rounder())
}

// fromFloat converts to type t: toward zero, stopping at the ends of the range, and with NaN as 0.
func (t elemType) fromFloat(x value) value {
	k := x.k
	least, beyond := 0.0, math.Ldexp(1, 8*t.size)
	if t.signed {
		least, beyond = -beyond/2, beyond/2
	}
	x = x.isNumber().pick(x, 0).atLeast(least)
	switch {
	case 8*t.size == k.laneBits: // the greatest integer is no float
		return x.less(beyond).pick(k.do(opToInt, x), k.signBit()-1)
	case k.has(opToInt):
		return k.do(opToInt, x.atMost(beyond-1))
	}
	return k.do(opTrunc, x.atMost(beyond-1)).add(k.rounder())
}

// toOdd keeps 13 digits of a float64, and sets the last if anything was lost.
func toOdd(x value) value {
	const lost = pattern(1<<(53-13) - 1)
	return x.or(x.and(lost).intAdd(lost)).and(^lost)
}
