package main

import (
	"math"

	"github.com/mmcloughlin/avo/reg"
)

// Each function here replaces x with its result, and may use the registers
// from unroll up.

const (
	signBit      = 1 << 31
	fractionBits = 23
)

func (g *gen) relu(x reg.Register) {
	const notAtMost = 0x16 // true for a NaN
	g.VCMPPS(imm(notAtMost), g.splat(0), x, ymm(temp0))
	g.VANDPS(ymm(temp0), x, x)
}

// atMost limits x from above, and keeps a NaN.
func (g *gen) atMost(limit float32, x reg.Register) {
	g.VMOVUPS(g.splat(limit), ymm(temp0))
	g.VMINPS(x, ymm(temp0), x)
}

// splitExp finds an integer n, and q, with exp(x) = 2^n * (1+q). It leaves q in
// x. Near 0, q keeps its relative accuracy.
func (g *gen) splitExp(x reg.Register) (n reg.Register) {
	const (
		// Adding this rounds to an integer, and leaves it in the low bits.
		rounder = 3 << (fractionBits - 1)
		// ln 2 in two parts, of which the first times any n is exact.
		ln2High = 355.0 / 512
		ln2Low  = math.Ln2 - ln2High
	)
	n, whole, series, square := ymm(unroll), ymm(unroll+1), ymm(unroll+2), ymm(unroll+3)
	g.VMOVUPS(g.splat(rounder), n)
	g.VFMADD231PS(g.splat(math.Log2E), x, n)
	g.VSUBPS(g.splat(rounder), n, whole)
	g.VPSUBD(g.splat(rounder), n, n)
	g.VFNMADD231PS(g.splat(ln2High), whole, x)
	g.VFNMADD231PS(g.splat(ln2Low), whole, x)

	// Now |x| <= ln(2)/2, where Taylor's series to x^7 errs by 1/8 ulp.
	g.VMOVUPS(g.splat(1.0/5040), series)
	for _, factorial := range []float32{720, 120, 24, 6, 2} {
		g.VFMADD213PS(g.splat(1/factorial), x, series)
	}
	g.VMULPS(x, x, square)
	g.VFMADD231PS(square, series, x)
	return n
}

// powerOfTwo replaces the integer n, from -126 to 127, with the float 2^n.
func (g *gen) powerOfTwo(n reg.Register) {
	g.VPSLLD(imm(fractionBits), n, n)
	g.VPADDD(g.splat(1), n, n)
}

func (g *gen) exp(x reg.Register) {
	const overflows, vanishes = 89, -104
	// Lanes that give 0 skip the arithmetic: an underflow is slow.
	isZero, halfN := ymm(temp1), ymm(temp0)
	g.VCMPPS(less, g.splat(vanishes), x, isZero)
	g.VANDNPS(x, isZero, x)
	g.atMost(overflows, x)
	n := g.splitExp(x)

	// Scaling in two steps reaches both the denormals and infinity.
	g.VPSRAD(imm(1), n, halfN)
	g.VPSUBD(halfN, n, n)
	g.powerOfTwo(halfN)
	g.powerOfTwo(n)
	g.VFMADD213PS(halfN, halfN, x)
	g.VMULPS(n, x, x)
	g.VANDNPS(x, isZero, x)
}

// tanh is m/(m+2) with the sign of x, where m = exp(2|x|) - 1.
func (g *gen) tanh(x reg.Register) {
	const saturates = 9.1
	sign, t := ymm(loaded), ymm(temp0)
	g.VANDPS(g.splatBits(signBit), x, sign)
	g.VXORPS(sign, x, x)
	g.atMost(saturates, x)
	g.VADDPS(x, x, x)
	scale := g.splitExp(x)
	g.powerOfTwo(scale)
	g.VSUBPS(g.splat(1), scale, t)
	g.VFMADD213PS(t, scale, x)
	g.VADDPS(g.splat(2), x, t)
	g.VDIVPS(t, x, x)
	g.VORPS(sign, x, x)
}

// sigmoid is e/(1+e) for negative x and 1/(1+e) otherwise, where e = exp(-|x|),
// which cannot overflow.
func (g *gen) sigmoid(x reg.Register) {
	original, one, sum := ymm(loaded), ymm(temp0), ymm(temp1)
	g.VMOVAPS(x, original)
	g.VORPS(g.splatBits(signBit), x, x)
	g.exp(x)
	g.VMOVUPS(g.splat(1), one)
	g.VADDPS(one, x, sum)
	g.VBLENDVPS(original, x, one, x)
	g.VDIVPS(sum, x, x)
}
