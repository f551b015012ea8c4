package main

import (
	"math"
	"sync"
)

// gaussian returns e to the power -rate·a², for a rate of 1 or 1/2, without rounding the square.
func gaussian(rate float64, a value) exponential {
	scaled := a.mul(-rate)
	power := scaled.mul(a)
	return splitExp(power, scaled.mulFrom(a, power))
}

// normalEnd is where the normal density has underflowed, even times its argument.
func (k *kernel) normalEnd() float64 { return by(k, 14.75, 39) }

func erfSlope(x value) value {
	return gaussian(1, x.abs().atMost(by(x.k, 10.5, 27.5))).times(2 / math.SqrtPi)
}

// erf is a series below 1, and 1 less the tail above.
func erf(x value) value {
	a := x.abs().atMost(by(x.k, 4.0, 6))
	near := a.mul(a).approximate("erf", 0, 1, 0.25, func(z real) real {
		return series(realOf(2).div(pi.sqrt()), z, func(n int) (int, int) { return 1 - 2*n, n * (2*n + 1) }).sub(one)
	}).mulAdd(a, a)
	ratio := overTail(a.div(a.add(knee)), "erfc", 1, by(x.k, 4.0, 6), 0.5, func(a real) real {
		return tailRatio(a.mul(realOf(2).sqrt())).mul(realOf(2))
	})
	return a.less(1).pick(near, gaussian(1, a).times(ratio).from(1)).or(x.sign())
}

// Functions of the tail are nearly polynomials in a/(a+knee).
const knee = 4.0

// overTail returns f(a), given s = a/(a+knee), for a from lo to hi.
func overTail(s value, name string, lo, hi, units float64, f func(a real) real) value {
	const centre = 0.375
	return s.sub(centre).approximate(name, lo/(lo+knee)-centre, hi/(hi+knee)-centre, units, func(u real) real {
		s := u.add(realOf(centre))
		return f(realOf(knee).mul(s).div(one.sub(s)))
	})
}

// gelu is max(x, 0) less |x| times the mass above |x|.
func gelu(x value) value {
	end := x.k.normalEnd()
	a := x.abs().atMost(end)
	s := a.div(a.add(knee))
	ratio := overTail(s, "gelu", 0, end, 0.2, func(a real) real { return tailRatio(a).mul(a.add(realOf(knee))) })
	return x.less(0).pick(x.k.signBit(), x).sub(gaussian(0.5, a).times(ratio.mul(s)))
}

// slopeRatio is the slope of GELU at -a, times e to the power a²/2.
func slopeRatio(a real) real { return tailRatio(a).sub(a.mul(densityAtZero)) }

// geluLowest finds where slopeRatio is 0, by Newton's method.
var geluLowest = sync.OnceValue(func() real {
	a := realOf(0.75)
	for range 8 {
		a = a.sub(slopeRatio(a).div(a.mul(tailRatio(a)).sub(densityAtZero).sub(densityAtZero)))
	}
	return a
})

// geluSlope takes the root out as a factor, and so keeps its digits there too.
func geluSlope(x value) value {
	end, root := x.k.normalEnd(), x.k.parts(geluLowest(), 2)
	a := x.abs().atMost(end)
	ratio := overTail(a.div(a.add(knee)), "gelu's slope", 0, end, 0.2, func(a real) real { return slopeRatio(a).div(geluLowest().sub(a)) })
	below := gaussian(0.5, a).times(a.from(root[0]).mulAdd(ratio, ratio.mul(root[1])))
	return x.less(0).pick(below, below.from(1))
}
