package checkpoint

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/troupe-engine/troupe/tensor"
)

// A narrowType is a float of 8 bits or fewer, which loads as bfloat16 with no rounding.
type narrowType struct {
	bits   int
	values func() *[256]tensor.BF16 // by code
}

var narrowTypes = map[string]*narrowType{
	"F8_E4M3": narrow(8, func(code int) float64 {
		return nanIf(code&0x7f == 0x7f, smallFloat(code, 4, 3, 7))
	}),
	"F8_E5M2": narrow(8, func(code int) float64 { // the upper half of a float16
		return float64(tensor.F16(code << 8).Float32())
	}),
	"F8_E4M3FNUZ": narrow(8, func(code int) float64 { return nanIf(code == 0x80, smallFloat(code, 4, 3, 8)) }),
	"F8_E5M2FNUZ": narrow(8, func(code int) float64 { return nanIf(code == 0x80, smallFloat(code, 5, 2, 16)) }),
	"F8_E8M0":     narrow(8, func(code int) float64 { return nanIf(code == 0xff, math.Ldexp(1, code-127)) }),
	"F4":          narrow(4, func(code int) float64 { return smallFloat(code, 2, 1, 1) }),
}

func narrow(bits int, value func(code int) float64) *narrowType {
	return &narrowType{bits, sync.OnceValue(func() *[256]tensor.BF16 {
		var values [256]tensor.BF16
		for code := range 1 << bits {
			values[code] = tensor.BF16FromFloat32(float32(value(code)))
		}
		return &values
	})}
}

func nanIf(isNaN bool, otherwise float64) float64 {
	if isNaN {
		return math.NaN()
	}
	return otherwise
}

// smallFloat reads a sign, an exponent and a fraction, as a finite number.
func smallFloat(code, exponentBits, fractionBits, bias int) float64 {
	fraction, exponent := code&(1<<fractionBits-1), code>>fractionBits&(1<<exponentBits-1)
	if exponent > 0 {
		fraction += 1 << fractionBits
	}
	sign := float64(1 - 2*(code>>(exponentBits+fractionBits)))
	return sign * math.Ldexp(float64(fraction), max(exponent, 1)-bias-fractionBits)
}

// growth is how many bytes in memory each of e's bytes in the file becomes.
func (e *entry) growth() int {
	if t := narrowTypes[e.DType]; t != nil {
		return 16 / t.bits
	}
	return 1
}

// stored returns where in data to put the file's bytes, for [entry.convert].
func (e *entry) stored(data []byte) []byte { return data[len(data)-len(data)/e.growth():] }

// convert turns the file's bytes into little-endian elements that fill data.
func (e *entry) convert(data []byte) {
	if e.DType == typeNames[tensor.Bool] {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	t := narrowTypes[e.DType]
	if t == nil {
		return
	}
	values, out := t.values(), data[:0]
	for _, b := range e.stored(data) {
		for shift := 0; shift < 8; shift += t.bits { // the low bits come first
			out = binary.LittleEndian.AppendUint16(out, uint16(values[int(b)>>shift&(1<<t.bits-1)]))
		}
	}
}
