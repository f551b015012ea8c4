package tensor

import (
	"math"

	"github.com/x448/float16"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// DType is an element type. The zero value is none of them.
type DType elem.Type

// The element types.
const (
	Bool     = DType(elem.Bool)
	Int8     = DType(elem.Int8)
	Int16    = DType(elem.Int16)
	Int32    = DType(elem.Int32)
	Int64    = DType(elem.Int64)
	Uint8    = DType(elem.Uint8)
	Uint16   = DType(elem.Uint16)
	Uint32   = DType(elem.Uint32)
	Uint64   = DType(elem.Uint64)
	Float16  = DType(elem.Float16)
	BFloat16 = DType(elem.BFloat16)
	Float32  = DType(elem.Float32)
	Float64  = DType(elem.Float64)
)

// String returns the type's name, such as "float32".
func (t DType) String() string { return elem.Type(t).String() }

// Size returns the bytes in one element, or 0 if t is not an element type.
func (t DType) Size() int { return elem.Type(t).Size() }

// F16 is an IEEE 754 half-precision number. Converting to or from a uint16 keeps
// the bits, not the value.
type F16 uint16

// F16FromFloat32 rounds f to the nearest F16, ties to even.
func F16FromFloat32(f float32) F16 { return F16(float16.Fromfloat32(f)) }

// Float32 returns h's exact value.
func (h F16) Float32() float32 { return float16.Float16(h).Float32() }

// String prints h's value, not its bits.
func (h F16) String() string { return formatFloat32(h.Float32()) }

// BF16 is a bfloat16: the upper half of a float32's bits. Converting to or from
// a uint16 keeps the bits, not the value.
type BF16 uint16

// BF16FromFloat32 rounds f to the nearest BF16, ties to even.
func BF16FromFloat32(f float32) BF16 {
	bits := math.Float32bits(f)
	if f != f {
		return BF16(bits>>16 | 0x40)
	}
	return BF16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 returns b's exact value.
func (b BF16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// String prints b's value, not its bits.
func (b BF16) String() string { return formatFloat32(b.Float32()) }

// Element lists the Go types that a tensor can hold. It leaves out int, whose
// size depends on the machine, so write int64(3) and not 3.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | F16 | BF16 | float32 | float64
}

// DTypeOf returns the element type that stands for T.
func DTypeOf[T Element]() DType { return DType(elem.TypeOf[T, F16, BF16]()) }
