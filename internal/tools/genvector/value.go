package main

import "math"

// A value is a vector, or a mask with a truth for each lane. Where a method takes
// any, it may be a value, a number, which stands for that float in every lane, or a pattern.
type value struct {
	k *kernel
	*slot
}

// A pattern is the bits of a lane.
type pattern uint64

func (k *kernel) of(x any) value {
	var lane uint64
	switch x := x.(type) {
	case value:
		return x
	case int:
		lane = uint64(k.bitsOf(float64(x)))
	case float64:
		lane = uint64(k.bitsOf(x))
	default:
		lane = uint64(x.(pattern))
	}
	if k.laneBits == 32 {
		lane = lane<<32 | lane&math.MaxUint32
	}
	return k.sixteenBytes([2]uint64{lane, lane})
}

// sixteenBytes returns a constant that repeats c.
func (k *kernel) sixteenBytes(c [2]uint64) value {
	if _, ok := k.constants[c]; !ok {
		k.constants[c] = k.newValue(slot{constant: &c})
	}
	return k.constants[c]
}

// by chooses by the width of a lane.
func by[T any](k *kernel, for32, for64 T) T {
	if k.laneBits == 32 {
		return for32
	}
	return for64
}

func (k *kernel) bitsOf(f float64) pattern {
	return by(k, pattern(math.Float32bits(float32(f))), pattern(math.Float64bits(f)))
}

func (k *kernel) fractionBits() int { return by(k, 23, 52) }
func (k *kernel) bias() float64     { return by(k, 127.0, 1023) }
func (k *kernel) signBit() pattern  { return 1 << (k.laneBits - 1) }

// rounder is a float that rounds what is added to it to an integer, and leaves that in its low bits.
func (k *kernel) rounder() float64 { return math.Ldexp(1.5, k.fractionBits()) }

func (k *kernel) has(op opcode) bool { return k.machine.has(op, k.laneBits) }

func (k *kernel) do(op opcode, operands ...any) value {
	k.lacking = k.lacking || !k.has(op)
	var args []value
	for _, x := range operands {
		args = append(args, k.of(x))
	}
	result := k.machine.apply(k, op, args...)
	switch op {
	case opEqual, opLess, opLessEqual, opIntEqual, opIntGreater:
		result.mask = true
	case opAnd, opOr:
		result.mask = args[0].mask
	}
	return result
}

func (x value) add(y any) value       { return x.k.do(opAdd, x, y) }
func (x value) sub(y any) value       { return x.k.do(opSub, x, y) }
func (x value) from(y any) value      { return x.k.do(opSub, y, x) }
func (x value) mul(y any) value       { return x.k.do(opMul, x, y) }
func (x value) div(y any) value       { return x.k.do(opDiv, x, y) }
func (x value) into(y any) value      { return x.k.do(opDiv, y, x) }
func (x value) mulAdd(y, z any) value { return x.k.do(opMulAdd, x, y, z) }

// mulFrom returns z - x·y, rounded once.
func (x value) mulFrom(y, z any) value { return x.k.do(opMulSub, x, y, z) }
func (x value) sqrt() value            { return x.k.do(opSqrt, x) }
func (x value) floor() value           { return x.k.do(opFloor, x) }

// atMost and atLeast keep a NaN.
func (x value) atMost(limit any) value  { return x.k.do(opLesser, limit, x) }
func (x value) atLeast(limit any) value { return x.k.do(opGreater, limit, x) }

func (x value) equal(y any) value     { return x.k.do(opEqual, x, y) }
func (x value) less(y any) value      { return x.k.do(opLess, x, y) }
func (x value) lessEqual(y any) value { return x.k.do(opLessEqual, x, y) }
func (x value) greater(y any) value   { return x.k.do(opLess, y, x) }
func (x value) isNumber() value       { return x.equal(x) }

// pick returns yes where the mask m is set, and no elsewhere.
func (m value) pick(yes, no any) value { return m.k.do(opPick, m, yes, no) }

// unless returns 0 where the mask m is set, and x elsewhere.
func (x value) unless(m value) value {
	if x.k.has(opAndNot) {
		return x.k.do(opAndNot, m, x)
	}
	return m.pick(0, x)
}

func (x value) and(y any) value      { return x.k.do(opAnd, x, y) }
func (x value) or(y any) value       { return x.k.do(opOr, x, y) }
func (x value) xor(y any) value      { return x.k.do(opXor, x, y) }
func (x value) intAdd(y any) value   { return x.k.do(opIntAdd, x, y) }
func (x value) intSub(y any) value   { return x.k.do(opIntSub, x, y) }
func (x value) intEqual(y any) value { return x.k.do(opIntEqual, x, y) }
func (x value) left(n int) value     { return x.k.machine.shift(x.k, x, n) }
func (x value) right(n int) value    { return x.k.machine.shift(x.k, x, -n) }

func (x value) neg() value  { return x.xor(x.k.signBit()) }
func (x value) abs() value  { return x.and(x.k.signBit() - 1) }
func (x value) sign() value { return x.and(x.k.signBit()) }

func (k *kernel) load(t elemType, from address) value { return k.machine.load(k, t, from) }

func (k *kernel) store(t elemType, x value, to address) {
	if t == bfloat16s {
		const quiet = pattern(0x400000) // such a NaN survives losing its low bits
		rounded := x.intAdd(x.right(16).and(pattern(1))).intAdd(pattern(0x7fff))
		t, x = uint16s, x.isNumber().pick(rounded, x.or(quiet)).right(16)
	}
	k.machine.store(k, t, x, to)
}
