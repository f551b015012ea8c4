package openblas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// maxDevices is more than any machine has use for.
const maxDevices = 1024

// Backend is a [devices.Backend]. The zero value gives one device, on the
// library that the system has installed.
type Backend struct {
	_ [0]func() // not comparable, so that it can gain any field

	// Library is the path or file name of a build with 32-bit integers.
	Library string
	// Devices is how many to make, up to 1,024.
	Devices int
}

// Type returns "OPENBLAS".
func (Backend) Type() string { return "OPENBLAS" }

// Open loads the library. If it is missing, the error is troupe.ErrUnavailable.
func (b Backend) Open() ([]devices.Custom, error) {
	if b.Devices < 0 || b.Devices > maxDevices {
		return nil, fmt.Errorf("%w: the number of devices must be from 1 to %d, not %d", errs.InvalidArgument, maxDevices, b.Devices)
	}
	lib, err := load(b.Library)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errs.Unavailable, err)
	}
	all := make([]devices.Custom, cmp.Or(b.Devices, 1))
	for i := range all {
		all[i] = device{lib}
	}
	return all, nil
}

// A library holds the functions that the device calls.
type library struct {
	sgemm gemm[float32]
	dgemm gemm[float64]
}

// A gemm is cblas_sgemm or cblas_dgemm.
type gemm[T float32 | float64] func(layout, transA, transB, m, n, k int32, alpha T, a *T, lda int32, b *T, ldb int32, beta T, c *T, ldc int32)

// The constants of CBLAS.
const (
	rowMajor = 101
	noTrans  = 111
	trans    = 112
)

type device struct{ *library }

// OpenBLAS reads Go's memory, so a buffer only marks a tensor as this device's.
type buffer struct{ *tensor.Tensor }

func (device) CopyIn(_ context.Context, t *tensor.Tensor) (devices.Buffer, error) {
	return buffer{t}, nil
}

func (device) CopyOut(_ context.Context, b devices.Buffer) (*tensor.Tensor, error) {
	return b.(buffer).Tensor, nil
}

// Close leaves the library loaded, for its threads may still be running its code.
func (device) Close() error { return nil }

func (d device) Execute(_ context.Context, call *devices.Call) ([]devices.Buffer, error) {
	// A user's op may have the name of a built-in one, so compare the ops.
	if matMul, _ := ops.Lookup("MatMul"); call.Op == matMul {
		switch call.Outputs[0].DType {
		case tensor.Float32:
			return d.sgemm.multiply(call)
		case tensor.Float64:
			return d.dgemm.multiply(call)
		}
	}
	return nil, errors.ErrUnsupported
}

func (f gemm[T]) multiply(call *devices.Call) ([]devices.Buffer, error) {
	a, errA := operandOf[T](call, 0, "transpose_a")
	b, errB := operandOf[T](call, 1, "transpose_b")
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	m, k, n := a.rows, a.columns, b.columns
	c := make([]T, int(m)*int(n))
	f(rowMajor, a.form, b.form, m, n, k, 1, a.first, a.stride, b.first, b.stride, 0, &c[0], n)
	product, err := tensor.Wrap(c, int(m), int(n))
	return []devices.Buffer{buffer{product}}, err
}

// An operand is a matrix as CBLAS takes it.
type operand[T float32 | float64] struct {
	first         *T
	form, stride  int32
	rows, columns int32 // after any transpose
}

func operandOf[T float32 | float64](call *devices.Call, input int, transposeAttr string) (operand[T], error) {
	t := call.Inputs[input].(buffer).Tensor
	elements, err := tensor.View[T](t)
	if err != nil {
		return operand[T]{}, err
	}
	shape := t.Shape()
	if len(elements) == 0 || max(shape[0], shape[1]) > math.MaxInt32 {
		return operand[T]{}, errors.ErrUnsupported
	}
	rows, columns := int32(shape[0]), int32(shape[1])
	if ops.Attr[bool](call.Attrs, transposeAttr) {
		return operand[T]{&elements[0], trans, columns, columns, rows}, nil
	}
	return operand[T]{&elements[0], noTrans, columns, rows, columns}, nil
}
