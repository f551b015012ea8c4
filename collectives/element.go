package collectives

import (
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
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
	if d.Elem = elem.TypeOf[T, tensor.F16, tensor.BF16](); d.Elem.Valid() {
		return
	}
	d.Elem, d.Type = elem.Int64, "int"
	if unsafe.Sizeof(0) == 4 {
		d.Elem, d.Type = elem.Int32, "32-bit int"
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

func onlyPart[T Element](got [][]byte, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	return typedPart[T](got[0]), nil
}
