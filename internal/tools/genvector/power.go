package main

import "math"

// Powers are computed in lanes of float64. They give a NaN where the Go twin knows better.

// A pair is the number hi + lo, where lo is what hi lost in rounding.
type pair struct{ hi, lo value }

// sum returns a + b exactly.
func sum(a, b value) pair {
	hi := a.add(b)
	part := hi.sub(a)
	return pair{hi, a.sub(hi.sub(part)).add(b.sub(part))}
}

// plus returns a + b, where a is 0 or the greater in magnitude.
func (a pair) plus(b pair) pair {
	hi := a.hi.add(b.hi)
	return pair{hi, a.hi.sub(hi).add(b.hi).add(a.lo.add(b.lo))}
}

func (a pair) times(b pair) pair {
	hi := a.hi.mul(b.hi)
	return pair{hi, a.hi.mulAdd(b.lo, a.lo.mulAdd(b.hi, a.hi.mulAdd(b.hi, hi.neg())))}
}

func (k *kernel) pairOf(x real) pair {
	parts := k.parts(x, 2)
	return pair{k.of(parts[0]), k.of(parts[1])}
}

// logPair returns the logarithm of a positive, finite x to about 64 bits.
func logPair(x value) pair {
	k := x.k
	n, m := splitLog(x, true)
	f, divisor := m.sub(1), m.add(1)
	s := pair{hi: f.div(divisor)}
	s.lo = s.hi.mulFrom(m.sub(divisor.sub(1)), s.hi.mulFrom(divisor, f)).div(divisor)
	square := s.times(s)
	rest := square.hi.approximate("pow", 0, greatestAtanhSquare, 0.25, atanhFrom(5))
	curve := k.pairOf(realOf(2).div(realOf(3))).plus(pair{square.hi.mul(rest), square.lo.mul(rest)})
	ofMantissa := pair{s.hi.add(s.hi), s.lo.add(s.lo)}.plus(s.times(square).times(curve))
	return k.pairOf(ln2).times(pair{n, k.of(0)}).plus(ofMantissa)
}

// magnitude returns |x| to the power y, for the digits of type t.
func (t elemType) magnitude(x value, y pair) value {
	k, a := x.k, x.abs()
	vanishes, overflows := k.expBeyond()
	if t == float32s {
		k.digits = 36 // the exponent multiplies the logarithm's error by up to 104
		power := logAtEnds(a, finiteLog(a, false)).mul(y.hi)
		k.digits = 30
		return splitExp(power.atLeast(-300).atMost(300)).times(1)
	}
	logarithm := logPair(a)
	power := pair{logAtEnds(a, logarithm.hi), logarithm.lo}.times(y)
	rounded, n, r := reduceExp(power.hi.atLeast(vanishes).atMost(overflows))
	low := power.hi.abs().less(-vanishes).pick(n.mulFrom(k.parts(ln2, 2)[1], power.lo), 0)

	// Only the last addition rounds much, so a power that is a float comes out exactly.
	start := r.add(1)
	curve := expCurve(r, 0.1).mul(r.mul(r))
	rest := start.add(curve).mulAdd(low, start.from(1).add(r)).add(curve)
	return exponential{rounded: rounded, n: n}.scale(start.add(rest))
}

// signed gives result the sign of x where y has the given parity, and makes it a NaN
// where x is negative and y no integer, or y is not finite.
func signed(result, x, y value, parity float64) value {
	size := y.abs() // a negative y would round its remainder
	remainder := size.mul(0.5).floor().mulFrom(2, size)
	result = result.xor(remainder.equal(parity).pick(x.sign(), 0))
	whole := y.floor().equal(y)
	return whole.or(x.k.of(0).lessEqual(x)).and(size.less(math.Inf(1))).pick(result, nan)
}

func (t elemType) pow(x, y value) value {
	return y.equal(2).pick(x.mul(x), signed(t.magnitude(x, pair{y, x.k.of(0)}), x, y, 1))
}

// powSlope is y times x to the power y-1, whose exponent it does not round.
func (t elemType) powSlope(x, y value) value {
	var power value
	if t == float32s {
		power = t.magnitude(x, pair{hi: y.sub(1)})
	} else {
		power = t.magnitude(x, sum(y, x.k.of(-1)))
		power = isNormal(power).or(x.equal(0)).pick(power, nan)
	}
	power = x.intEqual(x.k.signBit()).or(x.equal(math.Inf(-1))).pick(nan, power)
	return y.equal(0).pick(0, signed(power, x, y, 0).mul(y))
}
