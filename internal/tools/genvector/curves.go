package main

import "math"

// This file and the two beside it, power.go and normal.go, describe the functions that
// are approximated. docs/ops.md states their accuracy.

func (f *file) curves() {
	for _, t := range floats {
		f.mapping(unary(t, "Exp", exp))
		f.mapping(binary(t, "ExpOfDifference", expOfDifference))
		f.mapping(unary(t, "Tanh", tanh))
		f.mapping(unary(t, "TanhSlope", tanhSlope))
		f.mapping(unary(t, "Sigmoid", sigmoid))
		f.mapping(unary(t, "SiLU", silu))
		f.mapping(unary(t, "Log", logarithm))
		f.mapping(unary(t, "Log1p", log1p))
		f.mapping(unary(t, "Sin", func(x value) value { return turned(x.abs(), 0).xor(x.sign()) }).inPart())
		f.mapping(unary(t, "Cos", func(x value) value { return turned(x.abs(), 1) }).inPart())
		f.mapping(unary(t, "Erf", erf))
		f.mapping(unary(t, "ErfSlope", erfSlope))
		f.mapping(unary(t, "GELU", gelu))
		f.mapping(unary(t, "GELUSlope", geluSlope))
		f.mapping(binary(t, "Pow", t.pow).inFloat64().inPart())
		f.mapping(binary(t, "PowSlope", t.powSlope).inFloat64().inPart())
	}
}

// An exponential is e to some power, as 2ⁿ(1 + rest). Near the power 0, rest keeps its relative accuracy.
type exponential struct {
	rounded value // n plus twice the bias, in the low bits
	n, rest value
}

// reduceExp writes x as n·ln 2 + r, but for n times the second part of ln 2. r is exact.
func reduceExp(x value) (rounded, n, r value) {
	k := x.k
	rounder := k.rounder() + 2*k.bias()
	rounded = x.mulAdd(math.Log2E, rounder)
	n = rounded.sub(rounder)
	return rounded, n, n.mulFrom(k.parts(ln2, 1)[0], x)
}

// expCurve returns (eʳ - 1 - r)/r².
func expCurve(r value, units float64) value {
	return r.approximate("exp", -0.347, 0.347, units, func(r real) real {
		return series(realOf(0.5), r, func(n int) (int, int) { return 1, n + 2 })
	})
}

// splitExp takes a power that is in range, as x less any small excess.
func splitExp(x value, excess ...value) exponential {
	rounded, n, r := reduceExp(x)
	if low := x.k.parts(ln2, 2)[1]; len(excess) == 0 {
		r = n.mulFrom(low, r)
	} else {
		r = r.sub(n.mulAdd(low, excess[0]))
	}
	return exponential{rounded, n, expCurve(r, 0.5).mulAdd(r.mul(r), r)}
}

// scale returns y·2ⁿ. Two steps reach both the subnormals and infinity.
func (e exponential) scale(y value) value {
	if y.k.has(opScale) {
		return y.k.do(opScale, y, e.n)
	}
	half := e.rounded.right(1)
	return y.mul(half.left(y.k.fractionBits())).mul(e.rounded.intSub(half).left(y.k.fractionBits()))
}

func (e exponential) times(c any) value { return e.scale(e.rest.mulAdd(c, c)) }

// expBeyond returns powers past which the exponential is 0 and infinite.
func (k *kernel) expBeyond() (vanishes, overflows float64) {
	return by(k, -104.0, -746), by(k, 89.0, 710)
}

func exp(x value) value {
	_, overflows := x.k.expBeyond()
	return decay(x.atMost(overflows))
}

// decay is exp for what cannot overflow. It spares the lanes that give 0 the arithmetic, because an underflow is slow.
func decay(x value, excess ...value) value {
	vanishes, _ := x.k.expBeyond()
	isZero := x.less(vanishes)
	e := splitExp(x.unless(isZero), excess...)
	return e.scale(e.rest.add(1)).unless(isZero)
}

// expOfDifference takes a ≤ b. In float64 it makes up for the rounding of a - b.
func expOfDifference(a, b value) value {
	if a.k.laneBits == 32 {
		return decay(a.sub(b))
	}
	d := sum(a, b.neg())
	return decay(d.hi, d.lo.neg())
}

// tanh is m/(m+2) with the sign of x, where m = exp(2|x|) - 1.
func tanh(x value) value {
	k := x.k
	a := x.abs().atMost(by(k, 9.1, 19.1))
	e := splitExp(a.add(a))
	power := e.rounded.left(k.fractionBits()).intSub(1)
	m := e.rest.mulAdd(power, power.sub(1))
	return m.div(m.add(2)).or(x.sign())
}

func tanhSlope(x value) value {
	e := decay(x.abs().mul(-2))
	return e.mul(4).div(e.add(2).mulAdd(e, 1))
}

// sigmoid is e/(1+e) for negative x and 1/(1+e) otherwise, where e = exp(-|x|), which cannot overflow.
func sigmoid(x value) value {
	e := decay(x.or(x.k.signBit()))
	return x.less(0).pick(e, 1).div(e.add(1))
}

// silu multiplies by the exponential last, so that it keeps its digits where that alone would underflow.
func silu(x value) value {
	vanishes := by(x.k, -110.0, -753)
	e := splitExp(x.or(x.k.signBit()).atLeast(vanishes))
	y := x.atLeast(vanishes).div(e.times(1).add(1))
	return x.less(0).pick(e.times(y), y).or(x.sign()) // a product that underflows loses it
}

// splitLog writes a positive, finite x as 2ⁿ·m, with m from √½ to √2.
func splitLog(x value, subnormals bool) (n, m value) {
	k := x.k
	fraction, rootHalf := k.fractionBits(), k.bitsOf(1/math.Sqrt2)
	offset := k.of(k.rounder() + k.bias())
	if subnormals {
		tiny := x.less(math.Ldexp(1, 1-int(k.bias())))
		x, offset = x.mul(tiny.pick(0x1p60, 1)), tiny.pick(k.rounder()+k.bias()+60, offset)
	}
	shifted := x.intAdd(k.bitsOf(1) - rootHalf)
	return shifted.right(fraction).or(k.rounder()).sub(offset), shifted.and(pattern(1<<fraction - 1)).intAdd(rootHalf)
}

// greatestAtanhSquare bounds the square of (m-1)/(m+1).
const greatestAtanhSquare = 0.0295

// atanhFrom returns the series of 2·atanh(s) from the power first, divided by that power, as a function of s².
func atanhFrom(first int) func(real) real {
	return func(z real) real {
		return series(realOf(2).div(realOf(float64(first))), z, func(n int) (int, int) { return first + 2*n - 2, first + 2*n })
	}
}

// finiteLog returns the logarithm of x, plus any small extra. That of 1 + f is 2·atanh(s)
// for s = f/(2+f), and 2s = f - s·f.
func finiteLog(x value, subnormals bool, extra ...value) value {
	ln2 := x.k.parts(ln2, 2)
	n, m := splitLog(x, subnormals)
	f := m.sub(1)
	s := f.div(f.add(2))
	z := s.mul(s)
	small := n.mul(ln2[1])
	for _, e := range extra {
		small = small.add(e)
	}
	small = s.mulFrom(z.mulFrom(z.approximate("log", 0, greatestAtanhSquare, 8, atanhFrom(3)), f), small)
	return n.mulAdd(ln2[0], f.add(small))
}

// logAtEnds replaces y, the logarithm of x, where x is not positive and finite.
func logAtEnds(x, y value) value {
	y = x.greater(0).pick(y, x.equal(0).pick(math.Inf(-1), nan))
	return x.equal(math.Inf(1)).pick(x, y)
}

func logarithm(x value) value { return logAtEnds(x, finiteLog(x, true)) }

// log1p makes up for the rounding of 1 + x by the logarithm's slope.
func log1p(x value) value {
	u := x.add(1)
	return logAtEnds(u, finiteLog(u, false, x.sub(u.sub(1)).div(u))).or(x.sign())
}

// turned returns the sine of x, which is not negative, plus so many quarter turns.
// It gives a NaN where three parts of π/2 are too few.
func turned(x value, quarters float64) value {
	const reach = 0.71 // the square of π/4, and of what the rounding of n adds
	k := x.k
	halfPi := k.parts(pi.mul(realOf(0.5)), 3)
	rounded := x.mulAdd(2/math.Pi, k.rounder()+quarters)
	n := rounded.sub(k.rounder() + quarters)
	rough := n.mulFrom(halfPi[0], x)
	r := n.mulFrom(halfPi[1], rough)
	lost := n.mulFrom(halfPi[2], n.mulFrom(halfPi[1], rough.sub(r)))
	z := r.mul(r)
	from := func(first int, term real) func(real) real {
		return func(z real) real {
			return series(term, z, func(n int) (int, int) { return -1, (first + 2*n - 1) * (first + 2*n) })
		}
	}
	sine := z.approximate("sin", 0, reach, 0.4, from(3, one.div(realOf(-6)))).mulAdd(r.mul(z), lost).add(r)
	cosine := z.approximate("cos", 0, reach, 0.1, from(2, realOf(-0.5))).mulAdd(z, r.mul(lost).neg()).add(1)
	y := rounded.and(yes).intEqual(no).pick(sine, cosine).xor(rounded.right(1).left(k.laneBits - 1))
	return x.less(by(k, 0x1p20, 0x1p40)).pick(y, nan)
}
