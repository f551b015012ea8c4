package accuracy

import (
	"math"
	"math/big"
	"sync"
)

const precision = 160

// An exact is a number of the model. It follows IEEE 754, but has far more digits
// and range than a float64. The zero value is NaN.
type exact struct{ f *big.Float }

var nan, zero, one, two, half = exact{}, num(0), num(1), num(2), num(0.5)

func num(v float64) exact {
	if math.IsNaN(v) {
		return exact{}
	}
	return exact{new(big.Float).SetFloat64(v)}
}

func (a exact) isNaN() bool    { return a.f == nil }
func (a exact) isInf() bool    { return a.f != nil && a.f.IsInf() }
func (a exact) isZero() bool   { return a.f != nil && a.f.Sign() == 0 }
func (a exact) isFinite() bool { return a.f != nil && !a.f.IsInf() }
func (a exact) signbit() bool  { return a.f != nil && a.f.Signbit() }

func (a exact) less(b exact) bool  { return a.f != nil && b.f != nil && a.f.Cmp(b.f) < 0 }
func (a exact) equal(b exact) bool { return a.f != nil && b.f != nil && a.f.Cmp(b.f) == 0 }

func (a exact) float64() float64 {
	if a.isNaN() {
		return math.NaN()
	}
	v, _ := a.f.Float64()
	return v
}

// exponent is e, where a is a half to 1 times 2^e.
func (a exact) exponent() int { return a.f.MantExp(nil) }

// combine keeps the precision of an operand that has more than the usual.
func combine(op func(z, a, b *big.Float) *big.Float, a, b exact, invalid bool) exact {
	if a.isNaN() || b.isNaN() || invalid {
		return nan
	}
	return exact{op(new(big.Float).SetPrec(max(precision, a.f.Prec(), b.f.Prec())), a.f, b.f)}
}

func (a exact) add(b exact) exact {
	return combine((*big.Float).Add, a, b, a.isInf() && b.isInf() && a.signbit() != b.signbit())
}

func (a exact) mul(b exact) exact {
	return combine((*big.Float).Mul, a, b, a.isInf() && b.isZero() || a.isZero() && b.isInf())
}

func (a exact) div(b exact) exact {
	return combine((*big.Float).Quo, a, b, a.isInf() && b.isInf() || a.isZero() && b.isZero())
}

func (a exact) sub(b exact) exact { return a.add(b.neg()) }

func (a exact) apply(op func(z, a *big.Float) *big.Float) exact {
	if a.isNaN() {
		return nan
	}
	return exact{op(new(big.Float).SetPrec(max(precision, a.f.Prec())), a.f)}
}

func (a exact) neg() exact { return a.apply((*big.Float).Neg) }
func (a exact) abs() exact { return a.apply((*big.Float).Abs) }

// shift multiplies by 2^n.
func (a exact) shift(n int) exact {
	return a.apply(func(z, a *big.Float) *big.Float { return z.SetMantExp(a, n) })
}

// withSign gives a magnitude the sign of b.
func (a exact) withSign(b exact) exact {
	if b.signbit() {
		return a.neg()
	}
	return a
}

func sqrt(x exact) exact {
	if x.less(zero) {
		return nan
	}
	return x.apply((*big.Float).Sqrt)
}

// series adds up first, and the terms that next makes each from the one before,
// until they no longer count.
func series(first exact, next func(term exact, n float64) exact) exact {
	sum := first
	for term, n := first, 1.0; !term.isZero() && term.exponent() > sum.exponent()-int(max(precision, sum.f.Prec())); n++ {
		term = next(term, n)
		sum = sum.add(term)
	}
	return sum
}

// oddSeries is atanh(x) if sign is 1, and atan(x) if it is -1, for small x.
func oddSeries(x, sign exact) exact {
	square := x.mul(x).mul(sign)
	return series(x, func(term exact, n float64) exact { return term.mul(square).mul(num(2*n - 1)).div(num(2*n + 1)) })
}

var (
	ln2 = oddSeries(one.div(num(3)), one).shift(1)
	// halfPi has digits enough to take the whole turns out of any float64.
	halfPi = func() exact {
		unit := exact{new(big.Float).SetPrec(1024 + 2*precision).SetInt64(1)}
		return oddSeries(unit.div(num(5)), num(-1)).shift(3).sub(oddSeries(unit.div(num(239)), num(-1)).shift(1))
	}()
	sqrtPi = sqrt(short(halfPi.shift(1)))
	sqrt2  = sqrt(two)
)

func short(x exact) exact { return exact{new(big.Float).SetPrec(precision).Set(x.f)} }

func expm1(x exact) exact {
	if !x.abs().less(half) {
		return exp(x).sub(one)
	}
	return series(x, func(term exact, n float64) exact { return term.mul(x).div(num(n + 1)) })
}

// exp stops at e^±5000, which no product with a few float64s brings into range.
func exp(x exact) exact {
	switch v := x.float64(); {
	case !x.isFinite():
		return num(math.Exp(v))
	case math.Abs(v) > 5000:
		return exp(num(math.Copysign(5000, v)))
	default:
		k := math.Round(v / math.Ln2)
		return one.add(expm1(x.sub(ln2.mul(num(k))))).shift(int(k))
	}
}

func log1p(x exact) exact {
	if !x.abs().less(half) {
		return log(one.add(x))
	}
	return oddSeries(x.div(two.add(x)), one).shift(1)
}

func log(x exact) exact {
	switch {
	case x.less(zero):
		return nan
	case !x.isFinite() || x.isZero():
		return num(math.Log(x.float64()))
	}
	e := x.mul(sqrt2).exponent() - 1
	return ln2.mul(num(float64(e))).add(log1p(x.shift(-e).sub(one)))
}

// logs saves pow most of its time, since it meets each base with many exponents.
var logs sync.Map

// pow takes a base that is a float64. It has the special cases of math.Pow.
func pow(a, b exact) exact {
	base := a.float64()
	if !a.isFinite() || !b.isFinite() || a.isZero() || b.isZero() {
		return num(math.Pow(base, b.float64()))
	}
	sign := one
	if base < 0 && !b.f.IsInt() {
		return nan
	} else if base < 0 && !b.shift(-1).f.IsInt() {
		sign = one.neg()
	}
	return exp(b.mul(logOf(math.Abs(base)))).mul(sign)
}

func logOf(v float64) exact {
	known, ok := logs.Load(v)
	if !ok {
		known = log(num(v))
		logs.Store(v, known)
	}
	return known.(exact)
}

// turned is the sine of x plus so many quarter turns.
func turned(x exact, quarters int64) exact {
	if !x.isFinite() {
		return nan
	}
	k, _ := x.div(halfPi).add(half.withSign(x)).f.Int(nil)
	if k.Sign() != 0 {
		x = short(x.sub(halfPi.mul(exact{new(big.Float).SetInt(k)})))
	}
	quarters = (quarters + k.And(k, big.NewInt(3)).Int64()) % 4
	first, power, square := x, 1.0, x.mul(x).neg()
	if quarters%2 == 1 {
		first, power = one, 0
	}
	y := series(first, func(term exact, n float64) exact { return term.mul(square).div(num((2*n + power - 1) * (2*n + power))) })
	if quarters >= 2 {
		return y.neg()
	}
	return y
}

func sin(x exact) exact { return turned(x, 0) }
func cos(x exact) exact { return turned(x, 1) }

func tanh(x exact) exact {
	e := expm1(x.abs().shift(1).neg())
	return e.div(e.add(two)).abs().withSign(x)
}

func sigmoid(x exact) exact { return one.div(one.add(exp(x.neg()))) }

func erfSlope(x exact) exact { return exp(x.mul(x).neg()).shift(1).div(sqrtPi) }

// From here on, the asymptotic series of erfc gives 70 bits. Up to here, 1 - erf
// keeps 80.
var erfTail = num(7)

func erf(x exact) exact {
	switch {
	case x.isNaN():
		return nan
	case !x.abs().less(erfTail):
		return one.sub(erfc(x.abs())).withSign(x)
	}
	twiceSquare := x.mul(x).shift(1)
	return erfSlope(x).mul(series(x, func(term exact, n float64) exact { return term.mul(twiceSquare).div(num(2*n + 1)) }))
}

func erfc(x exact) exact {
	if x.isNaN() || x.less(erfTail) {
		return one.sub(erf(x))
	}
	ratio := one.div(x.mul(x).shift(1)).neg()
	return erfSlope(x).div(x.shift(1)).mul(series(one, func(term exact, n float64) exact {
		if n > 49 { // later terms may grow
			return zero
		}
		return term.mul(ratio).mul(num(2*n - 1))
	}))
}

// below and density are those of the standard normal distribution.
func below(x exact) exact   { return erfc(x.div(sqrt2).neg()).shift(-1) }
func density(x exact) exact { return exp(x.mul(x).shift(-1).neg()).div(sqrt2.mul(sqrtPi)) }

// fading is a times b, where b goes to 0 faster than a grows.
func fading(a, b exact) exact {
	if a.isInf() && b.isZero() {
		return b.withSign(a)
	}
	return a.mul(b)
}
