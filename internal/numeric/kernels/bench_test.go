package kernels

import (
	"fmt"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// BenchmarkReduce is an all-reduce's pass. Its rate counts one rank's bytes.
func BenchmarkReduce(b *testing.B) {
	eachVariant(b, func(b *testing.B) {
		for _, typ := range []elem.Type{elem.Float32, elem.BFloat16} {
			for _, count := range []int{2, 8, 16} {
				for _, size := range []int{8, 1 << 10, 64 << 10, 1 << 20} {
					b.Run(fmt.Sprintf("%v/ranks=%d/bytes=%d", typ, count, size), func(b *testing.B) {
						dsts, srcs, n := buffers(count, size), buffers(count, size), size/typ.Size()
						for _, src := range srcs {
							clear(src) // untouched pages would all be the same page
						}
						b.SetBytes(int64(size))
						for b.Loop() {
							Reduce(typ, elem.Sum, dsts, srcs, 0, n)
						}
					})
				}
			}
		}
	})
}

func BenchmarkElementwise(b *testing.B) {
	const n = 4096
	dst, x := make([]float32, n), randomFloats(newRand(), n, 0)
	eachVariant(b, func(b *testing.B) {
		run := func(name string, kernel func(dst, x []float32)) {
			b.Run(name, func(b *testing.B) {
				b.SetBytes(4 * n)
				for b.Loop() {
					kernel(dst, x)
				}
			})
		}
		run("Add", func(dst, x []float32) { Zip(Add, dst, x, x) })
		run("Sum32", func(_, x []float32) { Sum32(x) })
		run("Max32", func(_, x []float32) { Max32(x) })
		for _, c := range curves {
			run(c.name, c.kernel)
		}
	})
}
