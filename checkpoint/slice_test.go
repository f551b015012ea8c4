package checkpoint_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

func noise(n int) []byte {
	data := make([]byte, n)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return data
}

// noisy is another tool's file of one tensor, whose elements have that many bits.
func noisy(dtype string, bits int, shape ...int) []byte {
	for _, n := range shape {
		bits *= n
	}
	return oneTensor(dtype, strings.ReplaceAll(fmt.Sprint(shape), " ", ","), fmt.Sprintf("[0,%d]", bits/8), string(noise(bits/8)))
}

func opened(t *testing.T, store *memory) *checkpoint.File {
	f := must(checkpoint.Open(t.Context(), mount(store)+"file"))
	t.Cleanup(func() { f.Close() })
	store.read = 0
	return f
}

func sliceOf(whole *tensor.Tensor, axis, start, end int) *tensor.Tensor {
	shape, inner := slices.Clone(whole.Shape()), whole.DType().Size()
	for _, n := range shape[axis+1:] {
		inner *= n
	}
	var data []byte
	for row := range slices.Chunk(whole.AppendBytes(nil), inner*shape[axis]) {
		data = append(data, row[inner*start:inner*end]...)
	}
	shape[axis] = end - start
	return must(tensor.FromBytes(whole.DType(), data, shape...))
}

func TestSmallFloatsComeAsBFloat16(t *testing.T) {
	for dtype, c := range map[string]struct {
		codes string
		want  [2]float32
	}{
		"F8_E4M3": {"\x38\xc0", [2]float32{1, -2}},
		"F8_E5M2": {"\x3c\xfb", [2]float32{1, -57344}},
		"F8_E8M0": {"\x7f\x00", [2]float32{1, 0x1p-127}},
		"F4":      {"\xf1", [2]float32{0.5, -6}},
	} {
		f := opened(t, &memory{content: oneTensor(dtype, "[2]", fmt.Sprintf("[0,%d]", len(c.codes)), c.codes)})
		want := tensor.Vector([]tensor.BF16{tensor.BF16FromFloat32(c.want[0]), tensor.BF16FromFloat32(c.want[1])})
		described, _, _ := f.Describe("w")
		if got := must(f.Tensor(t.Context(), "w")); !tensor.Equal(got, want) || described != tensor.BFloat16 {
			t.Errorf("%s: got %v, described as %v", dtype, got, described)
		}
	}
}

func TestASliceIsThatPartOfTheTensor(t *testing.T) {
	for name, content := range map[string][]byte{
		"small":        noisy("I16", 16, 3, 4, 5),
		"many buffers": noisy("I32", 32, 3, 7, 2503),
		"bools":        noisy("BOOL", 8, 3, 5, 7),
		"8 bits":       noisy("F8_E4M3", 8, 3, 5, 4999),
		"4 bits":       noisy("F4", 4, 4, 3, 4999),
	} {
		foreign := opened(t, &memory{content: content})
		whole := must(foreign.Tensor(t.Context(), "w"))
		own := opened(t, &memory{content: bytesOf(t, &checkpoint.Checkpoint{Tensors: tensors{"w": whole}})})
		for axis, n := range whole.Shape() {
			for _, r := range [][2]int{{0, n}, {0, 1}, {1, 1}, {1, n - 1}, {n / 2, n}, {n, n}} {
				want := sliceOf(whole, axis, r[0], r[1])
				for i, f := range []*checkpoint.File{foreign, own} {
					got := must(f.Slice(t.Context(), "w", axis-3*i, r[0], r[1]))
					if !got.Shape().Equal(want.Shape()) || !bytes.Equal(got.AppendBytes(nil), want.AppendBytes(nil)) {
						t.Errorf("%s, file %d: %v along axis %d is %v, want %v", name, i, r, axis, got, want)
					}
				}
			}
		}
	}
}

func TestASliceReadsOnlyItsShare(t *testing.T) {
	store := &memory{content: noisy("F32", 32, 8, 4096)}
	f := opened(t, store)
	for axis, end := range []int{4, 2048} {
		store.read = 0
		if got := must(f.Slice(t.Context(), "w", axis, end/2, end)); store.read != 4*got.Len() {
			t.Errorf("read %d bytes for %v", store.read, got.Shape())
		}
	}
}

func TestBadSlicesAreRefused(t *testing.T) {
	c := pair(1, 4)
	c.Tensors["a scalar"] = tensor.Scalar(1.0)
	f := opened(t, &memory{content: flipLast(bytesOf(t, c))})
	is(t, failure(f.Slice(t.Context(), "b", 0, 0, 1)), checkpoint.ErrDamaged, `"b" does not match its checksum`)
	is(t, failure(f.Slice(t.Context(), "c", 0, 0, 1)), errs.NotFound, `"c"`)
	is(t, failure(f.Slice(t.Context(), "a", -2, 0, 1)), errs.InvalidArgument, "no axis -2")
	is(t, failure(f.Slice(t.Context(), "a scalar", 0, 0, 0)), errs.InvalidArgument, "no axis 0")
	for _, r := range [][2]int{{-1, 1}, {2, 1}, {0, 5}} {
		is(t, failure(f.Slice(t.Context(), "a", 0, r[0], r[1])), errs.InvalidArgument, "no range")
	}
	is(t, failure(new(checkpoint.File).Slice(t.Context(), "a", 0, 0, 0)), errs.InvalidArgument, "Open")
}
