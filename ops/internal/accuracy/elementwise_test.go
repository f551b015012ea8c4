package accuracy

import (
	"math"

	"github.com/troupe-engine/troupe/ops"
)

// named issues an op by its name, with no attributes.
func named(op string) func(dispatcher, []handle) handle {
	return func(d dispatcher, x []handle) handle { return apply(d, op, ops.Attrs{}, x...) }
}

func apply(d dispatcher, name string, attrs ops.Attrs, x ...handle) handle {
	op, err := ops.Lookup(name)
	if err != nil {
		return ops.Fail(d, err)
	}
	return ops.Apply(d, op, attrs, x...)[0]
}

func unary(op string, l limits, model func(x exact) output) opCase {
	return opCase{op, 1, named(op), func(x []exact) []output { return []output{model(x[0])} }, l}
}

func binary(op string, l limits, model func(a, b exact) output) opCase {
	return opCase{op, 2, named(op), func(x []exact) []output { return []output{model(x[0], x[1])} }, l}
}

func ternary(op string, l limits, model func(a, b, c exact) output) opCase {
	return opCase{op, 3, named(op), func(x []exact) []output { return []output{model(x[0], x[1], x[2])} }, l}
}

func comparison(op string, holds func(a, b exact) bool) opCase {
	return binary(op, rounded, func(a, b exact) output {
		if holds(a, b) {
			return is(one)
		}
		return is(zero)
	})
}

func (c opCase) issuing(issue func(d dispatcher, x []handle) handle) opCase {
	c.issue = issue
	return c
}

// converting is the case of an op that gives its first input the type of its second.
func converting(op string, from, to format) opCase {
	return unary(op, limits{from: from, to: to}, same).issuing(func(d dispatcher, x []handle) handle {
		return apply(d, op, ops.Attrs{}, x[0], ops.Cast(d, x[0], to.dtype))
	})
}

func castCases() (cases []opCase) {
	for _, from := range formats {
		for _, to := range formats {
			cast := func(d dispatcher, x []handle) handle { return ops.Cast(d, x[0], to.dtype) }
			cases = append(cases, converting("Cast", from, to).issuing(cast), converting("CastLike", from, to))
		}
		cases = append(cases, converting("troupe.Narrow", from.computedIn(), from))
	}
	return cases
}

var rounded = limits{}

func same(x exact) output { return is(x, one) }

func plus(a, b exact) output { return is(a.add(b), one, one) }

func quotient(a, b exact) output { return is(a.div(b), one.div(b), a.div(b.mul(b)).neg()) }

func sign(x exact) exact {
	if x.isZero() || x.isNaN() {
		return x
	}
	return one.withSign(x)
}

// wherePositive is the model of ReLU and its gradient, which let a NaN through.
func wherePositive(value, x exact) output {
	if x.less(zero) || x.isZero() {
		return is(zero)
	}
	return is(value, one)
}

// pick is the model of Minimum or Maximum. Where either input is a NaN, both get
// the gradient.
func pick(f func(a, b float64) float64) func(a, b exact) output {
	return func(a, b exact) output {
		switch y := num(f(a.float64(), b.float64())); {
		case y.isNaN():
			return is(y, one, one)
		case a.equal(b):
			return is(y, half, half)
		case a.equal(y):
			return is(y, one)
		default:
			return is(y).by(1, one)
		}
	}
}

func lesser(a, b float64) float64  { return min(a, b) }
func greater(a, b float64) float64 { return max(a, b) }

func tanhSlope(x exact) exact { return sigmoid(x.shift(1)).mul(sigmoid(x.shift(1).neg())).shift(2) }

// powSlope is the derivative by the base.
func powSlope(a, b exact) exact {
	if b.isZero() {
		return zero
	}
	if a.less(zero) && a.isFinite() && b.isFinite() { // b-1 may round even with 160 bits
		return b.mul(pow(a, b)).div(a)
	}
	return b.mul(pow(a, b.sub(one)))
}

// byExponent is the derivative of y by the exponent, where y is a multiple of a power of a.
func byExponent(y, a exact) exact {
	if a.less(zero) || a.isZero() {
		return zero
	}
	return y.mul(logOf(a.float64()))
}

var elementwiseCases = []opCase{
	binary("Add", rounded, plus),
	binary("BiasAdd", rounded, plus),
	binary("Sub", rounded, func(a, b exact) output { return is(a.sub(b), one, one.neg()) }),
	binary("Mul", rounded, func(a, b exact) output { return is(a.mul(b), b, a) }),
	binary("Div", rounded, quotient),
	binary("DivNoNaN", rounded, func(a, b exact) output {
		if b.isZero() {
			return is(zero)
		}
		return quotient(a, b)
	}),
	binary("Pow", limits{ulps: 2, tails: true, magnified: 32}, func(a, b exact) output {
		y := pow(a, b)
		return is(y, powSlope(a, b), byExponent(y, a))
	}),
	binary("Minimum", rounded, pick(lesser)),
	binary("Maximum", rounded, pick(greater)),
	ternary("AddN", limits{ulps: 1}, func(a, b, c exact) output { return sumOf(is(a, one), is(b).by(1, one), is(c).by(2, one)) }),
	ternary("MulAdd", limits{ulps: 1}, func(a, b, c exact) output { return sumOf(is(a.mul(b), b, a), is(c).by(2, one)) }),

	comparison("Equal", exact.equal),
	comparison("NotEqual", func(a, b exact) bool { return !a.equal(b) }),
	comparison("Less", exact.less),
	comparison("LessEqual", func(a, b exact) bool { return a.less(b) || a.equal(b) }),
	comparison("Greater", func(a, b exact) bool { return b.less(a) }),
	comparison("GreaterEqual", func(a, b exact) bool { return b.less(a) || a.equal(b) }),
	binary("Select", rounded, func(a, b exact) output {
		if a.less(b) {
			return is(a, one)
		}
		return is(b).by(1, one)
	}).issuing(func(d dispatcher, x []handle) handle { return ops.Select(d, ops.Less(d, x[0], x[1]), x[0], x[1]) }),

	unary("Neg", rounded, func(x exact) output { return is(x.neg(), one.neg()) }),
	unary("Abs", rounded, func(x exact) output { return is(x.abs(), sign(x)) }),
	unary("Sign", rounded, func(x exact) output { return is(sign(x)) }),
	unary("Floor", rounded, func(x exact) output { return is(num(math.Floor(x.float64()))) }),
	unary("Square", rounded, func(x exact) output { return is(x.mul(x), x.shift(1)) }),
	unary("Sqrt", rounded, func(x exact) output { return is(sqrt(x), half.div(sqrt(x))) }),
	unary("Rsqrt", limits{ulps: 2}, func(x exact) output { return is(one.div(sqrt(x)), half.neg().div(sqrt(x)).div(x)) }),
	unary("Exp", limits{ulps: 2, tails: true}, func(x exact) output { return is(exp(x), exp(x)) }),
	unary("Log", limits{ulps: 2}, func(x exact) output { return is(log(x), one.div(x)) }),
	unary("Log1p", limits{ulps: 2}, func(x exact) output { return is(log1p(x), one.div(one.add(x))) }),
	unary("Sin", limits{ulps: 2}, func(x exact) output { return is(sin(x), cos(x)) }),
	unary("Cos", limits{ulps: 2}, func(x exact) output { return is(cos(x), sin(x).neg()) }),
	unary("Erf", limits{ulps: 2, tails: true}, func(x exact) output { return is(erf(x), erfSlope(x)) }),
	unary("ReLU", rounded, func(x exact) output { return wherePositive(x, x) }),
	unary("Tanh", limits{ulps: 3, tails: true}, func(x exact) output { return is(tanh(x), tanhSlope(x)) }),
	unary("Sigmoid", limits{ulps: 3, tails: true}, func(x exact) output { return is(sigmoid(x), sigmoid(x).mul(sigmoid(x.neg()))) }),
	unary("troupe.SiLU", limits{ulps: 4, tails: true, magnified: 1024}, func(x exact) output {
		p := sigmoid(x)
		return is(fading(x, p), p).by(0, fading(x, p.mul(sigmoid(x.neg()))))
	}),
	unary("GELU", limits{ulps: 6, tails: true}, func(x exact) output {
		p := below(x)
		return is(fading(x, p), p).by(0, fading(x, density(x)))
	}),

	// The ops that gradient rules issue. Their gradients are second derivatives.
	unary("troupe.Widen", rounded, same),
	binary("ReLUGrad", rounded, wherePositive),
	unary("troupe.TanhSlope", limits{ulps: 6, tails: true}, func(x exact) output {
		y := tanhSlope(x)
		return is(y, y.mul(tanh(x)).shift(1).neg())
	}),
	unary("troupe.ErfSlope", limits{ulps: 3, tails: true, magnified: 4}, func(x exact) output {
		y := erfSlope(x)
		return is(y, fading(x, y).shift(1).neg())
	}),
	unary("troupe.GELUSlope", limits{ulps: 6, tails: true, rough: 128}, func(x exact) output {
		p := density(x)
		return sumOf(is(below(x), p), is(fading(x, p), p).by(0, fading(x.mul(x), p).neg()))
	}),
	ternary("troupe.DivisorGrad", limits{ulps: 3, everyday: true}, func(g, a, b exact) output {
		factor := one.div(b.mul(b)).neg()
		y := g.mul(a).div(b.mul(b)).neg()
		return is(y, a.mul(factor), g.mul(factor), y.div(b).shift(1).neg())
	}),
	binary("troupe.PowSlope", limits{ulps: 3, tails: true, everyday: true, rough: 8}, func(a, b exact) output {
		y := powSlope(a, b)
		return is(y, y.mul(b.sub(one)).div(a), pow(a, b).div(a)).by(1, byExponent(y, a))
	}),
}
