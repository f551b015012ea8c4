package tensor

import (
	"reflect"

	"gonum.org/v1/gonum/mat"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
)

// FromMatrix returns a float64 tensor of rank 2 that holds a copy of m.
func FromMatrix(m mat.Matrix) (*Tensor, error) {
	if v := reflect.ValueOf(m); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errs.Invalid("the matrix is nil")
	}
	rows, cols := m.Dims()
	t, err := Zeros(Float64, rows, cols)
	if t.Len() > 0 {
		mat.NewDense(rows, cols, dense.Data[float64](t.inner())).Copy(m)
	}
	return t, err
}

// WrapDense is FromMatrix without the copy, unless there are gaps between m's
// rows. The caller must never write to m again.
func WrapDense(m *mat.Dense) (*Tensor, error) {
	if m != nil {
		if raw := m.RawMatrix(); raw.Stride == raw.Cols || raw.Rows == 1 {
			return Wrap(raw.Data[:raw.Rows*raw.Cols], raw.Rows, raw.Cols)
		}
	}
	return FromMatrix(m)
}

// ToDense returns a copy of t, which must be a float64 tensor of rank 2. Gonum
// has no matrix without elements, so an empty tensor is an error.
func ToDense(t *Tensor) (*mat.Dense, error) {
	view, err := ViewDense(t)
	if err != nil {
		return nil, err
	}
	return mat.DenseCopyOf(view), nil
}

// ViewDense is ToDense without the copy. The caller must never write to the
// result.
func ViewDense(t *Tensor) (*mat.Dense, error) {
	data, err := View[float64](t)
	if err != nil {
		return nil, err
	}
	shape := t.inner().Shape()
	if len(shape) != 2 || len(data) == 0 {
		return nil, errs.Invalid("a gonum matrix has two axes and at least one element, but the shape is %v", t.Shape())
	}
	return mat.NewDense(shape[0], shape[1], data), nil
}
