package collectives

import (
	"unsafe"

	"github.com/troupe-engine/troupe/internal/elem"
	"github.com/troupe-engine/troupe/internal/round"
	"github.com/troupe-engine/troupe/tensor"
)

// Number lists the element types that have Go arithmetic.
type Number interface {
	int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Element lists the types that collectives carry. Reductions accumulate the two
// 16-bit floats in float32, and round once.
type Element interface {
	Number | tensor.F16 | tensor.BF16 | bool
}

// An Op says how a reduction combines elements.
type Op uint8

// The ops. Integers wrap. Min and Max are Go's min and max: NaN wins, and -0 is
// below 0.
const (
	Sum    = Op(elem.Sum)
	Prod   = Op(elem.Prod)
	Min    = Op(elem.Min)
	Max    = Op(elem.Max)
	Mean   = Op(elem.Mean) // the sum divided by the count; floats only
	Any    = Op(elem.Any)  // bools only, as is All
	All    = Op(elem.All)
	BitAnd = Op(elem.BitAnd) // integers only, as are BitOr and BitXor
	BitOr  = Op(elem.BitOr)
	BitXor = Op(elem.BitXor)
)

// String returns the op's name, such as "Sum".
func (op Op) String() string { return elem.Op(op).String() }

// describeElement records T in d.
func describeElement[T Element](d *round.Desc) {
	switch any((*T)(nil)).(type) {
	case *float32:
		d.Elem = elem.Float32
	case *float64:
		d.Elem = elem.Float64
	case *tensor.F16:
		d.Elem = elem.Float16
	case *tensor.BF16:
		d.Elem = elem.BFloat16
	case *bool:
		d.Elem = elem.Bool
	case *int8:
		d.Elem = elem.Int8
	case *int16:
		d.Elem = elem.Int16
	case *int32:
		d.Elem = elem.Int32
	case *int64:
		d.Elem = elem.Int64
	case *uint8:
		d.Elem = elem.Uint8
	case *uint16:
		d.Elem = elem.Uint16
	case *uint32:
		d.Elem = elem.Uint32
	case *uint64:
		d.Elem = elem.Uint64
	case *int:
		d.Elem, d.Type = elem.Int64, "int"
		if unsafe.Sizeof(0) == 4 {
			d.Elem, d.Type = elem.Int32, "32-bit int"
		}
	}
}

// typed views each part as elements. A nil part stays nil.
func typed[T Element](parts [][]byte) [][]T {
	if parts == nil {
		return nil
	}
	views := make([][]T, len(parts))
	for i, part := range parts {
		views[i] = typedPart[T](part)
	}
	return views
}

func typedPart[T Element](part []byte) []T {
	if part == nil {
		return nil
	}
	return elem.Slice[T](part)
}

func untyped[T Element](parts [][]T) [][]byte {
	views := make([][]byte, len(parts))
	for i, part := range parts {
		views[i] = elem.Bytes(part)
	}
	return views
}
