// Package precise holds float64 functions that are right to a few units in the
// last place over their whole range.
//
// Package math is not, in places. On amd64 its Log misreads subnormals and its
// Exp overflows early. Everywhere, its Pow loses a digit for each digit of the
// exponent, and its Sin and Cos lose many near their zeros.
package precise

import "math"

// A pair is the number hi + lo, where lo is what hi lost in rounding.
type pair struct{ hi, lo float64 }

// sum returns a + b exactly.
func sum(a, b float64) pair {
	hi := a + b
	part := hi - a
	return pair{hi, (a - (hi - part)) + (b - part)}
}

// product returns a times b exactly, unless that overflows or is subnormal.
func product(a, b float64) pair {
	hi := float64(a * b) // the conversion keeps the compiler from fusing this with a later addition
	return pair{hi, math.FMA(a, b, -hi)}
}

func (a pair) plus(b pair) pair {
	s := sum(a.hi, b.hi)
	return sum(s.hi, s.lo+a.lo+b.lo)
}

func (a pair) times(b pair) pair {
	p := product(a.hi, b.hi)
	p.lo += a.hi*b.lo + a.lo*b.hi
	return p
}

// polynomial evaluates at x the coefficients, which start at the highest power.
func polynomial(x float64, coefficients ...float64) (y float64) {
	for _, c := range coefficients {
		y = y*x + c
	}
	return y
}
