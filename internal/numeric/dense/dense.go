// Package dense is the inside of a tensor.Tensor, for the engine's own
// packages: (*dense.Tensor)(t) and (*tensor.Tensor)(d) convert for free.
//
// Nothing here copies. Whoever makes a tensor fills it before anyone else sees
// it, and nobody writes to its shape or elements afterwards.
package dense

import (
	"unsafe"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// Tensor is a row-major array. A nil or zero Tensor has no type and no elements.
type Tensor struct {
	data  unsafe.Pointer
	shape []int
	count int
	typ   elem.Type
	lent  bool // the elements may lie outside Go's heap
	roomy bool // see room.go
}

// The layouts that keep a tensor, its shape and few elements in one allocation.
type (
	scalar struct {
		Tensor
		word uint64
	}
	tiny struct {
		Tensor
		dims  [inlineRank]int
		words [inlineBytes / 8]uint64
	}
	header struct {
		Tensor
		dims [inlineRank]int
	}
)

const (
	inlineRank  = 4
	inlineBytes = 64
)

// New returns a tensor of zeros. It keeps its own copy of shape.
func New(t elem.Type, shape []int) (*Tensor, error) {
	count, err := Check(t, shape)
	if err != nil {
		return nil, err
	}
	if len(shape) == 0 {
		return NewScalar(t), nil
	}
	size := count * t.Size()
	if size <= inlineBytes && len(shape) <= inlineRank {
		b := new(tiny)
		rank := copy(b.dims[:], shape)
		b.Tensor = Tensor{data: unsafe.Pointer(&b.words), shape: b.dims[:rank:rank], count: count, typ: t}
		return &b.Tensor, nil
	}
	data, err := alloc(size)
	if err != nil {
		return nil, err
	}
	return around(unsafe.Pointer(unsafe.SliceData(data)), t, shape, count), nil
}

// An Allocator stands in for New where memory is used again.
type Allocator interface {
	// Allocate takes a shape that Check has passed. The elements are unspecified.
	Allocate(t elem.Type, shape []int) (*Tensor, error)
}

// NewScalar returns a zero of type t, which must be valid.
func NewScalar(t elem.Type) *Tensor {
	b := new(scalar)
	b.Tensor = Tensor{data: unsafe.Pointer(&b.word), count: 1, typ: t}
	return &b.Tensor
}

// Wrap returns a tensor whose elements are data, which must be aligned for t.
func Wrap(t elem.Type, shape []int, data []byte) (*Tensor, error) {
	count, err := CheckLength(t, shape, len(data))
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return New(t, shape)
	}
	p := unsafe.Pointer(unsafe.SliceData(data))
	if uintptr(p)%min(uintptr(t.Size()), unsafe.Alignof(uint64(0))) != 0 {
		return nil, errs.Invalid("the bytes are not aligned for %v", t)
	}
	d := around(p, t, shape, count)
	d.lent = true
	return d, nil
}

// Reshape returns a tensor that shares d's elements.
func (d *Tensor) Reshape(shape []int) (*Tensor, error) {
	view, err := Wrap(d.Type(), shape, d.Bytes())
	if err == nil {
		view.lent = d.lent
	}
	return view, err
}

func around(data unsafe.Pointer, t elem.Type, shape []int, count int) *Tensor {
	if len(shape) > inlineRank {
		own := make([]int, len(shape))
		copy(own, shape)
		return &Tensor{data: data, shape: own, count: count, typ: t}
	}
	b := new(header)
	rank := copy(b.dims[:], shape)
	b.Tensor = Tensor{data: data, shape: b.dims[:rank:rank], count: count, typ: t}
	return &b.Tensor
}

// Valid reports whether d was made by this package, and so is not nil or zero.
func (d *Tensor) Valid() bool { return d != nil && d.typ != 0 }

// Type returns the element type.
func (d *Tensor) Type() elem.Type {
	if d == nil {
		return 0
	}
	return d.typ
}

// Shape returns the length of each axis.
func (d *Tensor) Shape() []int {
	if d == nil {
		return nil
	}
	return d.shape
}

// Len returns the number of elements.
func (d *Tensor) Len() int {
	if d == nil {
		return 0
	}
	return d.count
}

// Bytes returns the elements in the machine's byte order.
func (d *Tensor) Bytes() []byte {
	if d == nil {
		return nil
	}
	return unsafe.Slice((*byte)(d.data), d.count*d.typ.Size())
}

// Within reports whether d's elements begin inside data.
func (d *Tensor) Within(data []byte) bool {
	return d != nil && uintptr(d.data)-uintptr(unsafe.Pointer(unsafe.SliceData(data))) < uintptr(len(data))
}

// Data returns d's elements as Ts. T is d's element type, or one of its size.
func Data[T any](d *Tensor) []T { return elem.Slice[T](d.Bytes()) }
