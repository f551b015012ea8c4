package tensor

import (
	"bytes"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// Tensor is an immutable array of one element type. A nil or zero Tensor has no
// type, axes or elements, and is an error wherever a value is needed.
type Tensor dense.Tensor

var errNoTensor = errs.Invalid("the tensor is nil or was never made")

func (t *Tensor) inner() *dense.Tensor { return (*dense.Tensor)(t) }

// New returns a tensor that holds a copy of data, in row-major order. With no
// shape it is a scalar.
func New[T Element](data []T, shape ...int) (*Tensor, error) {
	return copyOf(DTypeOf[T](), shape, elem.Bytes(data))
}

func copyOf(t DType, shape []int, data []byte) (*Tensor, error) {
	if _, err := dense.CheckLength(elem.Type(t), shape, len(data)); err != nil {
		return nil, err
	}
	d, err := dense.New(elem.Type(t), shape)
	copy(d.Bytes(), data)
	return (*Tensor)(d), err
}

// Wrap is New without the copy. The caller must never write to data again.
func Wrap[T Element](data []T, shape ...int) (*Tensor, error) {
	d, err := dense.Wrap(elem.Type(DTypeOf[T]()), shape, elem.Bytes(data))
	return (*Tensor)(d), err
}

// Scalar returns a tensor with no axes that holds v.
func Scalar[T Element](v T) *Tensor {
	d := dense.NewScalar(elem.Type(DTypeOf[T]()))
	dense.Data[T](d)[0] = v
	return (*Tensor)(d)
}

// Vector is New for a tensor with one axis. Where New would refuse data as too
// large, the result is nil.
func Vector[T Element](data []T) *Tensor {
	t, _ := New(data, len(data))
	return t
}

// Zeros returns a tensor of zeros. With no shape it is a scalar.
func Zeros(t DType, shape ...int) (*Tensor, error) {
	d, err := dense.New(elem.Type(t), shape)
	return (*Tensor)(d), err
}

// DType returns the element type.
func (t *Tensor) DType() DType { return DType(t.inner().Type()) }

// Shape returns a copy of the shape.
func (t *Tensor) Shape() Shape { return append(Shape{}, t.inner().Shape()...) }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.inner().Shape()) }

// Len returns the number of elements.
func (t *Tensor) Len() int { return t.inner().Len() }

// Values returns a copy of t's elements, which must be Ts, in row-major order.
func Values[T Element](t *Tensor) ([]T, error) {
	view, err := View[T](t)
	return slices.Clone(view), err
}

// View is Values without the copy. The caller must never write to the result.
func View[T Element](t *Tensor) ([]T, error) {
	if !t.inner().Valid() {
		return nil, errNoTensor
	}
	if want := DTypeOf[T](); t.DType() != want {
		return nil, errs.Invalid("the tensor holds %v, not %v", t.DType(), want)
	}
	return dense.Data[T](t.inner()), nil
}

// Item returns the element of a tensor that has exactly one.
func Item[T Element](t *Tensor) (T, error) {
	var zero T
	view, err := View[T](t)
	if err != nil {
		return zero, err
	}
	if len(view) != 1 {
		return zero, errs.Invalid("a tensor of shape %v has %d elements, not one", t.Shape(), len(view))
	}
	return view[0], nil
}

// Equal reports whether a and b have the same type, shape and bits. So a NaN
// equals itself, and -0 differs from 0.
func Equal(a, b *Tensor) bool {
	x, y := a.inner(), b.inner()
	return x.Type() == y.Type() && slices.Equal(x.Shape(), y.Shape()) && bytes.Equal(x.Bytes(), y.Bytes())
}
