package tensor_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"gonum.org/v1/gonum/mat"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %v with %q", err, kind, text)
	}
}

func roundTrip[T tensor.Element](t *testing.T, name string, size int, text string, values ...T) {
	t.Helper()
	dtype := tensor.DTypeOf[T]()
	if dtype.String() != name || dtype.Size() != size {
		t.Errorf("%T is %v of %d bytes, want %s of %d", values[0], dtype, dtype.Size(), name, size)
	}
	if got, want := tensor.Vector(values).String(), name+"[2] "+text; got != want {
		t.Errorf("printed %q, want %q", got, want)
	}
	if got := must(tensor.Item[T](tensor.Scalar(values[1]))); got != values[1] {
		t.Errorf("the %s scalar %v reads as %v", name, values[1], got)
	}
	// The lengths and ranks lie on both sides of what is stored inline.
	for _, n := range []int{0, 1, 4, 5, 32, 33} {
		for _, shape := range []tensor.Shape{{n, 2}, {1, n, 1, 2}, {1, 1, n, 1, 2}} {
			data := slices.Repeat(values, n)
			x := must(tensor.New(data, shape...))
			if !slices.Equal(must(tensor.Values[T](x)), data) || !x.Shape().Equal(shape) || x.Len() != 2*n || x.Rank() != len(shape) {
				t.Errorf("%v of shape %v became %v", data, shape, x)
			}
			if y := must(tensor.FromBytes(dtype, x.AppendBytes(nil), shape...)); !tensor.Equal(x, y) {
				t.Errorf("%v came back from bytes as %v", x, y)
			}
		}
	}
}

func TestEveryTypeRoundTrips(t *testing.T) {
	roundTrip(t, "bool", 1, "[false true]", false, true)
	roundTrip[int8](t, "int8", 1, "[1 -128]", 1, -128)
	roundTrip[int16](t, "int16", 2, "[1 -300]", 1, -300)
	roundTrip[int32](t, "int32", 4, "[1 -70000]", 1, -70000)
	roundTrip[int64](t, "int64", 8, "[1 -9223372036854775808]", 1, math.MinInt64)
	roundTrip[uint8](t, "uint8", 1, "[1 255]", 1, 255)
	roundTrip[uint16](t, "uint16", 2, "[1 65535]", 1, 65535)
	roundTrip[uint32](t, "uint32", 4, "[1 4294967295]", 1, math.MaxUint32)
	roundTrip[uint64](t, "uint64", 8, "[1 18446744073709551615]", 1, math.MaxUint64)
	roundTrip(t, "float16", 2, "[1.5 -2]", tensor.F16FromFloat32(1.5), tensor.F16FromFloat32(-2))
	roundTrip(t, "bfloat16", 2, "[1.5 -2]", tensor.BF16FromFloat32(1.5), tensor.BF16FromFloat32(-2))
	roundTrip[float32](t, "float32", 4, "[0.1 -2]", 0.1, -2)
	roundTrip(t, "float64", 8, "[0.1 +Inf]", 0.1, math.Inf(1))
}

func TestBadShapeIsRefusedBeforeAllocation(t *testing.T) {
	for _, c := range []struct {
		shape tensor.Shape
		kind  error
		text  string
	}{
		{tensor.Shape{1 << 32, 1 << 32}, errs.InvalidArgument, "overflows"},
		{tensor.Shape{1 << 32, 1 << 31}, errs.InvalidArgument, "overflows"},
		{tensor.Shape{0, 1 << 32, 1 << 32}, errs.InvalidArgument, "overflows"},
		{tensor.Shape{1 << 28, -3}, errs.InvalidArgument, "negative"},
		{tensor.Shape{-2, -2}, errs.InvalidArgument, "negative"},
		{tensor.Shape{2, tensor.Unknown}, errs.InvalidArgument, "[2 ?]"},
		{slices.Repeat([]int{1}, tensor.MaxRank+1), errs.InvalidArgument, "17 axes"},
		{tensor.Shape{1 << 25, 1 << 25}, errs.ResourceExhausted, "past the limit"},
		{tensor.Shape{1 << 62}, errs.ResourceExhausted, "past the limit"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		wantError(t, errorOf(tensor.Zeros(tensor.Float64, c.shape...)), c.kind, c.text)
		wantError(t, errorOf(tensor.New([]float64{}, c.shape...)), errs.InvalidArgument, "shape")
		wantError(t, errorOf(tensor.Wrap([]float64{}, c.shape...)), errs.InvalidArgument, "shape")
		wantError(t, errorOf(tensor.FromBytes(tensor.Float64, nil, c.shape...)), errs.InvalidArgument, "shape")
		runtime.ReadMemStats(&after)
		if grew := after.TotalAlloc - before.TotalAlloc; grew > 1<<20 {
			t.Errorf("refusing %v allocated %d bytes", c.shape, grew)
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	x := tensor.Vector([]int32{1, 2})
	for text, err := range map[string]error{
		"shape [2 2] holds 4 elements, not 3": errorOf(tensor.New([]int32{1, 2, 3}, 2, 2)),
		"holds int32, not uint32":             errorOf(tensor.Values[uint32](x)),
		"has 2 elements, not one":             errorOf(tensor.Item[int32](x)),
		"type(0) is not an element type":      errorOf(tensor.Zeros(0, 1)),
		"type(99) is not an element type":     errorOf(tensor.FromBytes(99, nil)),
		"5 bytes are not a whole number":      errorOf(tensor.FromBytes(tensor.Int32, make([]byte, 5), 1)),
		"byte 1 is 2, but a bool is 0 or 1":   errorOf(tensor.FromBytes(tensor.Bool, []byte{1, 2}, 2)),
		"holds int32, not float64":            errorOf(tensor.ToDense(x)),
		"the shape is [3]":                    errorOf(tensor.ToDense(must(tensor.Zeros(tensor.Float64, 3)))),
		"the shape is [0 3]":                  errorOf(tensor.ViewDense(must(tensor.Zeros(tensor.Float64, 0, 3)))),
		"the matrix is nil":                   errorOf(tensor.FromMatrix(nil)),
		"matrix is nil":                       errorOf(tensor.WrapDense(nil)),
	} {
		wantError(t, err, errs.InvalidArgument, text)
	}
}

func TestNilAndZeroTensorsAreSafe(t *testing.T) {
	for _, x := range []*tensor.Tensor{nil, {}} {
		if x.DType() != 0 || x.Rank() != 0 || x.Len() != 0 || len(x.Shape()) != 0 || len(x.AppendBytes(nil)) != 0 || x.String() != "<no tensor>" {
			t.Errorf("%#v is not empty", x)
		}
		if tensor.Equal(x, tensor.Scalar(false)) {
			t.Errorf("%#v equals a scalar", x)
		}
		wantError(t, errorOf(tensor.Item[bool](x)), errs.InvalidArgument, "nil or was never made")
	}
}

func TestOnlyWrapAndViewShareMemory(t *testing.T) {
	data, shape := []int32{1, 2}, []int{2}
	copied, wrapped := must(tensor.New(data, shape...)), must(tensor.Wrap(data, shape...))
	data[0], shape[0] = 9, 9
	copied.Shape()[0] = 9
	must(tensor.Values[int32](copied))[1] = 9
	if got := copied.String(); got != "int32[2] [1 2]" {
		t.Errorf("the copy became %s", got)
	}
	if &must(tensor.View[int32](wrapped))[0] != &data[0] || wrapped.Shape()[0] != 2 {
		t.Error("Wrap and View must share the elements, and not the shape")
	}
}

func TestNoShapeAlwaysMeansAScalar(t *testing.T) {
	zero := tensor.Scalar[int8](0)
	for _, shape := range []tensor.Shape{nil, {}} {
		for _, x := range []*tensor.Tensor{
			must(tensor.New([]int8{0}, shape...)), must(tensor.Wrap([]int8{0}, shape...)),
			must(tensor.Zeros(tensor.Int8, shape...)), must(tensor.FromBytes(tensor.Int8, []byte{0}, shape...)),
		} {
			if !tensor.Equal(x, zero) {
				t.Errorf("got %v, want %v", x, zero)
			}
		}
		wantError(t, errorOf(tensor.New([]int8{1, 2}, shape...)), errs.InvalidArgument, "no shape makes a scalar")
	}
}

func TestEqualComparesTypeShapeAndBits(t *testing.T) {
	distinct := []*tensor.Tensor{
		tensor.Scalar(0.0), tensor.Scalar(math.Copysign(0, -1)), tensor.Scalar(math.NaN()), tensor.Scalar[int64](0),
		must(tensor.Zeros(tensor.Float64, 1)), must(tensor.Zeros(tensor.Float64, 0, 1)), must(tensor.Zeros(tensor.Float64, 1, 0)),
	}
	for i, a := range distinct {
		for j, b := range distinct {
			if got := tensor.Equal(a, b); got != (i == j) {
				t.Errorf("Equal(%v, %v) = %t", a, b, got)
			}
		}
	}
}

func TestBytesAreLittleEndian(t *testing.T) {
	if got := tensor.Vector([]uint16{0x0102, 3}).AppendBytes([]byte{9}); !slices.Equal(got, []byte{9, 2, 1, 3, 0}) {
		t.Errorf("got %v", got)
	}
}

func TestBF16RoundsToNearestEven(t *testing.T) {
	for bits, want := range map[uint32]tensor.BF16{
		0x3f808000: 0x3f80, 0x3f818000: 0x3f82, 0x3f808001: 0x3f81, 0x7f7fffff: 0x7f80, 0x80000000: 0x8000,
	} {
		if got := tensor.BF16FromFloat32(math.Float32frombits(bits)); got != want {
			t.Errorf("%#x became %#x, want %#x", bits, uint16(got), uint16(want))
		}
	}
	for _, nan := range []uint32{0x7f800001, 0xffffffff} {
		if got := tensor.BF16FromFloat32(math.Float32frombits(nan)).Float32(); !math.IsNaN(float64(got)) {
			t.Errorf("the NaN %#x became %v", nan, got)
		}
	}
}

func TestLargeTensorsPrintBriefly(t *testing.T) {
	data := make([]int32, 200)
	for i := range data {
		data[i] = int32(i)
	}
	if got, want := must(tensor.New(data, 2, 100)).String(), "int32[2 100] [[0 1 2 ... 97 98 99] [100 101 102 ... 197 198 199]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, shape := range [][]int{slices.Repeat([]int{2}, tensor.MaxRank), {1 << 40, 0}} {
		if text := must(tensor.Zeros(tensor.Int8, shape...)).String(); len(text) > 2000 || strings.Count(text, "[") != strings.Count(text, "]") {
			t.Errorf("shape %v prints as %s", shape, text)
		}
	}
}

func TestGonumMatrices(t *testing.T) {
	m := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})
	for want, x := range map[string]*tensor.Tensor{
		"float64[3 2] [[1 4] [2 5] [3 6]]": must(tensor.FromMatrix(m.T())),
		"float64[2 2] [[2 3] [5 6]]":       must(tensor.WrapDense(m.Slice(0, 2, 1, 3).(*mat.Dense))),
		"float64[1 2] [[5 6]]":             must(tensor.WrapDense(m.Slice(1, 2, 1, 3).(*mat.Dense))),
		"float64[0 0] []":                  must(tensor.WrapDense(&mat.Dense{})),
	} {
		if x.String() != want {
			t.Errorf("got %v, want %s", x, want)
		}
	}
	first := func(m *mat.Dense) *float64 { return &m.RawMatrix().Data[0] }
	wrapped := must(tensor.WrapDense(m))
	if first(must(tensor.ViewDense(wrapped))) != first(m) {
		t.Error("WrapDense or ViewDense copied")
	}
	for _, copied := range []*mat.Dense{must(tensor.ToDense(wrapped)), must(tensor.ViewDense(must(tensor.FromMatrix(m))))} {
		if first(copied) == first(m) || !mat.Equal(copied, m) {
			t.Errorf("%v is not a copy of %v", copied, m)
		}
	}
}

var sink *tensor.Tensor

func TestSmallTensorsTakeOneAllocation(t *testing.T) {
	for name, build := range map[string]func(){
		"scalar": func() { sink = tensor.Scalar(1.0) },
		"vector": func() { sink = tensor.Vector([]float32{1, 2, 3}) },
		"matrix": func() { sink, _ = tensor.Zeros(tensor.Float32, 4, 4) },
	} {
		if n := testing.AllocsPerRun(100, build); n != 1 {
			t.Errorf("a small %s takes %v allocations", name, n)
		}
	}
}
