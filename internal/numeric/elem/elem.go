// Package elem names the element types and the reductions on them, for the
// packages that work on untyped bytes.
package elem

import (
	"fmt"
	"unsafe"
)

// Type is an element type. The numbers cross processes, so they never change.
type Type uint8

// The element types. Zero is none of them.
const (
	Bool Type = iota + 1
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64
)

var types = [...]struct {
	name string
	size int
}{
	Bool: {"bool", 1},
	Int8: {"int8", 1}, Int16: {"int16", 2}, Int32: {"int32", 4}, Int64: {"int64", 8},
	Uint8: {"uint8", 1}, Uint16: {"uint16", 2}, Uint32: {"uint32", 4}, Uint64: {"uint64", 8},
	Float16: {"float16", 2}, BFloat16: {"bfloat16", 2}, Float32: {"float32", 4}, Float64: {"float64", 8},
}

// TypeOf returns the type that stands for T, or zero. Package tensor declares the
// 16-bit floats and imports this one, so the caller names them.
func TypeOf[T, F16, BF16 any]() Type {
	switch any((*T)(nil)).(type) {
	case *float32:
		return Float32
	case *float64:
		return Float64
	case *bool:
		return Bool
	case *int8:
		return Int8
	case *int16:
		return Int16
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *uint8:
		return Uint8
	case *uint16:
		return Uint16
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	case *F16:
		return Float16
	case *BF16:
		return BFloat16
	}
	return 0
}

// Valid reports whether t is one of the element types.
func (t Type) Valid() bool { return t >= Bool && t <= Float64 }

// IsInteger reports whether t is a signed or unsigned integer.
func (t Type) IsInteger() bool { return t >= Int8 && t <= Uint64 }

// IsFloat reports whether t is one of the four floating-point types.
func (t Type) IsFloat() bool { return t >= Float16 && t <= Float64 }

// Size returns the bytes in one element, or 0 if t is not valid.
func (t Type) Size() int {
	if !t.Valid() {
		return 0
	}
	return types[t].size
}

func (t Type) String() string {
	if !t.Valid() {
		return fmt.Sprintf("type(%d)", uint8(t))
	}
	return types[t].name
}

// Bytes views s as bytes, without copying.
func Bytes[T any](s []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(zero)))
}

// Slice views b, which must be aligned for T, as elements, without copying.
func Slice[T any](b []byte) []T {
	var zero T
	n := len(b) / int(unsafe.Sizeof(zero))
	if n == 0 {
		return []T{}
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), n)
}

// Alloc returns n zero bytes that are aligned for every element type.
func Alloc(n int) []byte {
	return Bytes(make([]uint64, (n+7)/8))[:n:n]
}

// Copy is copy, but does nothing in place, where it would still write.
func Copy(dst, src []byte) {
	if unsafe.SliceData(dst) != unsafe.SliceData(src) {
		copy(dst, src)
	}
}
