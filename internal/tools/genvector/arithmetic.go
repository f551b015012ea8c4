package main

import (
	"math"
	"slices"
)

// This file describes the functions whose results are exact, or rounded as Go rounds them.

func (t elemType) either(float, integer opcode) opcode {
	if t.float {
		return float
	}
	return integer
}

func (t elemType) add(a, b value) value   { return a.k.do(t.either(opAdd, opIntAdd), a, b) }
func (t elemType) sub(a, b value) value   { return a.k.do(t.either(opSub, opIntSub), a, b) }
func (t elemType) mul(a, b value) value   { return a.k.do(t.either(opMul, opIntMul), a, b) }
func (t elemType) equal(a, b value) value { return a.k.do(t.either(opEqual, opIntEqual), a, b) }

func (t elemType) less(a, b value) value {
	if t.float {
		return a.less(b)
	}
	if !t.signed && 8*t.size == a.k.laneBits {
		a, b = a.xor(a.k.signBit()), b.xor(a.k.signBit())
	}
	return a.k.do(opIntGreater, b, a)
}

// min is Go's. An x86 gives its second operand for a NaN or two zeros, so it tries
// both orders, and OR keeps a NaN or a minus sign.
func (t elemType) min(a, b value) value {
	switch op := t.ordering(opMin, opIntMin, opUintMin); {
	case a.k.has(op):
		return a.k.do(op, a, b)
	case t.float:
		return a.atMost(b).or(b.atMost(a))
	}
	return t.less(a, b).pick(a, b)
}

// max is Go's. The two orders differ only for a NaN or two zeros, and then the
// subtraction gives a NaN or 0.
func (t elemType) max(a, b value) value {
	switch op := t.ordering(opMax, opIntMax, opUintMax); {
	case a.k.has(op):
		return a.k.do(op, a, b)
	case t.float:
		one, other := a.atLeast(b), b.atLeast(a)
		return one.or(other).sub(one.xor(other))
	}
	return t.less(a, b).pick(b, a)
}

func (t elemType) ordering(float, signed, unsigned opcode) opcode {
	if t.signed {
		return signed
	}
	return t.either(float, unsigned)
}

// same returns the mapping of a function whose inputs and result are all of type t.
func same(t elemType, function string, inputs int, body func(*kernel, []value) value) mapping {
	return mapping{function: function, on: t, laneBits: t.laneBits(), out: t, in: slices.Repeat([]elemType{t}, inputs), body: body}
}

func unary(t elemType, function string, body func(x value) value) mapping {
	return same(t, function, 1, func(_ *kernel, x []value) value { return body(x[0]) })
}

func binary(t elemType, function string, body func(a, b value) value) mapping {
	return same(t, function, 2, func(_ *kernel, x []value) value { return body(x[0], x[1]) })
}

func (m mapping) giving(t elemType) mapping {
	m.out = t
	return m
}

func (m mapping) inPart() mapping {
	m.partial = true
	return m
}

func (m mapping) inFloat64() mapping {
	m.laneBits = 64
	return m
}

const yes, no = pattern(1), pattern(0)

func (f *file) arithmetic() {
	for _, t := range slices.Concat(integers, floats) {
		f.mapping(binary(t, "Add", t.add))
		f.mapping(binary(t, "Sub", t.sub))
		f.mapping(binary(t, "Mul", t.mul))
		f.mapping(binary(t, "Minimum", t.min))
		f.mapping(binary(t, "Maximum", t.max))
		f.mapping(unary(t, "Square", func(x value) value { return t.mul(x, x) }))
		f.mapping(binary(t, "Equal", func(a, b value) value { return t.equal(a, b).pick(yes, no) }).giving(bools))
		f.mapping(binary(t, "NotEqual", func(a, b value) value { return t.equal(a, b).pick(no, yes) }).giving(bools))
		f.mapping(binary(t, "Less", func(a, b value) value { return t.less(a, b).pick(yes, no) }).giving(bools))
	}
	for _, t := range integers {
		negated := func(x value) value { return x.k.of(0).intSub(x) }
		f.mapping(binary(t, "LessEqual", func(a, b value) value { return t.less(b, a).pick(no, yes) }).giving(bools))
		f.mapping(unary(t, "Neg", negated))
		if t.signed {
			f.mapping(unary(t, "Abs", func(x value) value { return t.max(x, negated(x)) }))
			f.mapping(unary(t, "ReLU", func(x value) value { return t.max(x, x.k.of(0)) }))
		}
	}
	for _, t := range floats {
		f.floatArithmetic(t)
	}
	for _, t := range halves {
		f.mapping(binary(t, "Add", t.add))
		f.mapping(binary(t, "Sub", t.sub))
		f.mapping(binary(t, "Mul", t.mul))
		f.mapping(binary(t, "Div", func(a, b value) value { return a.div(b) }))
	}
	f.mapping(same(float32s, "DivisorGrad", 3, func(_ *kernel, x []value) value {
		return x[0].mul(x[1]).neg().div(x[2].mul(x[2]))
	}).inFloat64())
	f.mapping(same(float64s, "DivisorGrad", 3, divisorGrad64).inPart())

	f.mapping(unary(uint8s, "Not", func(x value) value { return x.k.of(yes).intSub(x) }))
	for _, t := range words {
		choice := same(t, "Select", 3, func(_ *kernel, x []value) value { return x[0].intEqual(no).pick(x[2], x[1]) })
		choice.in[0] = bools
		f.mapping(choice)
	}
}

func (f *file) floatArithmetic(t elemType) {
	f.mapping(binary(t, "Div", func(a, b value) value { return a.div(b) }))
	f.mapping(binary(t, "DivNoNaN", func(a, b value) value { return b.equal(0).pick(0, a.div(b)) }))
	f.mapping(binary(t, "ReLUGrad", func(g, x value) value { return x.lessEqual(0).pick(0, g) }))
	f.mapping(binary(t, "LessEqual", func(a, b value) value { return a.lessEqual(b).pick(yes, no) }).giving(bools))
	f.mapping(binary(t, "Attains", func(a, b value) value { return a.isNumber().pick(a.equal(b).pick(yes, no), yes) }).giving(bools))
	f.mapping(same(t, "MulAdd", 3, func(_ *kernel, x []value) value { return x[0].mul(x[1]).add(x[2]) }))
	f.mapping(same(t, "SubBoth", 3, func(_ *kernel, x []value) value { return x[0].sub(x[1]).sub(x[2]) }))
	f.mapping(unary(t, "Neg", value.neg))
	f.mapping(unary(t, "Abs", value.abs))
	f.mapping(unary(t, "Sign", func(x value) value { return x.abs().greater(0).pick(x.sign().or(1), x) }))
	f.mapping(unary(t, "ReLU", func(x value) value { return x.lessEqual(0).pick(0, x) }))
	f.mapping(unary(t, "Floor", value.floor))
	f.mapping(unary(t, "Sqrt", value.sqrt))
	f.mapping(unary(t, "Rsqrt", func(x value) value { return x.sqrt().into(1) }))
}

// nan has the same bits on every machine that runs the generator.
var nan = math.Float64frombits(0x7ff8 << 48)

// isNormal tells where x, which is not negative, is finite and has all its digits.
func isNormal(x value) value {
	return x.k.of(math.Ldexp(1, 1-int(x.k.bias()))).lessEqual(x).and(x.less(math.Inf(1)))
}

func divisorGrad64(_ *kernel, x []value) value {
	product, square := x[0].mul(x[1]), x[2].mul(x[2])
	inRange := isNormal(product.abs()).or(x[0].equal(0)).or(x[1].equal(0)).and(isNormal(square))
	return inRange.pick(product.neg().div(square), nan)
}
