//go:build (linux || darwin) && (amd64 || arm64)

package openblas

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/ebitengine/purego"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func installed(t testing.TB) *library {
	if _, err := open(""); err != nil {
		testenv.Missing(t, "OpenBLAS (libopenblas-dev on Debian)")
	}
	lib, err := load("")
	if err != nil {
		t.Fatal(err)
	}
	return lib
}

// smallIntegers have products that are exact, in whatever order they are summed.
func smallIntegers(n int) []float32 {
	random, values := rand.New(rand.NewPCG(1, uint64(n))), make([]float32, n)
	for i := range values {
		values[i] = float32(random.IntN(9) - 4)
	}
	return values
}

// counting returns f, made to count its calls.
func (f gemm[T]) counting(calls *int) gemm[T] {
	return func(layout, transA, transB, m, n, k int32, alpha T, a *T, lda int32, b *T, ldb int32, beta T, c *T, ldc int32) {
		*calls++
		f(layout, transA, transB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
	}
}

func TestFloatProductsGoToTheLibraryAndAllEqualTheCPUs(t *testing.T) {
	f, lib, calls := enginetest.New(t), installed(t), 0
	f.OK(f.Engine.AddDevice("OPENBLAS:0", device{&library{lib.sgemm.counting(&calls), lib.dgemm.counting(&calls)}}))
	operand := func(dtype tensor.DType, rows, columns int, transposed bool) ops.Handle {
		if transposed {
			rows, columns = columns, rows
		}
		return ops.Cast(f.S, ops.Reshape(f.S, enginetest.Vec(f.S, smallIntegers(rows*columns)...), rows, columns), dtype)
	}
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64, tensor.Int32} {
		for _, size := range [][3]int{{1, 1, 1}, {2, 3, 5}, {67, 130, 33}, {0, 2, 2}, {2, 0, 2}, {2, 2, 0}} {
			for option := range ops.TransposeA | ops.TransposeB + 1 {
				a := operand(dtype, size[0], size[1], option&ops.TransposeA != 0)
				b := operand(dtype, size[1], size[2], option&ops.TransposeB != 0)
				got := ops.MatMul(f.S.On("OPENBLAS:0"), a, b, option)
				f.Reads(ops.All(f.S, ops.Equal(f.S, got, ops.MatMul(f.S, a, b, option))), "bool true")
			}
		}
	}
	if want := 2 * 3 * 4; calls != want {
		t.Errorf("the library was called %d times, want %d", calls, want)
	}
}

func TestTheBackendsDevicesCanBeReplicas(t *testing.T) {
	installed(t)
	f := enginetest.New(t)
	f.OK(f.Engine.AddBackend(Backend{Devices: 2}))
	s := f.S.On(f.Parallel("OPENBLAS:0", "OPENBLAS:1"))
	m := enginetest.M(s)
	product := ops.MatMul(s, ops.Split(s, m, 0), m)
	f.Reads(ops.Join(s, product, 0), enginetest.PrintedMM)
	_, err := devices.BufferOf(t.Context(), ops.Unpack(s, product, 2)[1], "OPENBLAS")
	f.OK(err)
}

func TestAMissingOrForeignLibraryIsAClearError(t *testing.T) {
	f := enginetest.New(t)
	absent := filepath.Join(t.TempDir(), "absent.so")
	f.Is(f.Engine.AddBackend(Backend{Library: absent}), troupe.ErrUnavailable, absent, "install it")
	f.Is(f.Engine.AddBackend(Backend{Library: "a\x00b"}), troupe.ErrUnavailable, "not a file name")
	system := map[string]string{"linux": "libc.so.6", "darwin": "/usr/lib/libSystem.B.dylib"}[runtime.GOOS]
	f.Is(f.Engine.AddBackend(Backend{Library: system}), troupe.ErrUnavailable, system)
	f.Is(f.Engine.AddBackend(Backend{Devices: -1}), troupe.ErrInvalidArgument)
}

// BenchmarkSgemmAgainstOpenBLAS takes turns between the two on one thread, and
// reports their median speeds and the median ratio of a pair of turns.
func BenchmarkSgemmAgainstOpenBLAS(b *testing.B) {
	lib := installed(b)
	handle, _ := open("")
	var setThreads func(int32)
	purego.RegisterLibFunc(&setThreads, handle, "openblas_set_num_threads")
	setThreads(1)

	for _, size := range [][3]int{{256, 784, 256}, {1024, 1024, 1024}} {
		m, k, n := size[0], size[1], size[2]
		b.Run(fmt.Sprintf("%dx%dx%d", m, k, n), func(b *testing.B) {
			left, right := smallIntegers(m*k), smallIntegers(k*n)
			ours, theirs := make([]float32, m*n), make([]float32, m*n)
			gflops := func(multiply func()) float64 {
				start := time.Now()
				multiply()
				return 2 * float64(m*k*n) / float64(time.Since(start).Nanoseconds())
			}
			matrix := func(data []float32, stride int) kernels.Matrix {
				return kernels.Matrix{Type: elem.Float32, Data: elem.Bytes(data), Stride: stride}
			}
			product := kernels.Product{C: matrix(ours, n), A: matrix(left, k), B: matrix(right, n), M: m, N: n, K: k, Count: 1}
			var ourSpeeds, theirSpeeds, ratios []float64
			for b.Loop() {
				our := gflops(func() { kernels.Multiply(&product) })
				their := gflops(func() {
					lib.sgemm(rowMajor, noTrans, noTrans, int32(m), int32(n), int32(k), 1, &left[0], int32(k), &right[0], int32(n), 0, &theirs[0], int32(n))
				})
				ourSpeeds, theirSpeeds, ratios = append(ourSpeeds, our), append(theirSpeeds, their), append(ratios, our/their)
			}
			if !slices.Equal(ours, theirs) {
				b.Fatal("the products differ")
			}
			b.ReportMetric(0, "ns/op")
			for unit, samples := range map[string][]float64{"troupe-GFLOP/s": ourSpeeds, "openblas-GFLOP/s": theirSpeeds, "troupe/openblas": ratios} {
				slices.Sort(samples)
				b.ReportMetric(samples[len(samples)/2], unit)
			}
		})
	}
}
