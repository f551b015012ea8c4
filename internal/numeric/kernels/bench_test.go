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
	eachVariant(b, func(b *testing.B) {
		eachAssembly(func(s subject) {
			if s.in != elem.Float32 && s.in != elem.Float64 {
				return
			}
			rng, dst, x := newRand(), elem.Alloc(8 * n)[:n*s.dstSize], elem.Alloc(n*s.in.Size())
			for i := range n {
				setBits(s.in, x, i, encodeFloat(s.in, 4*rng.Float64()))
			}
			b.Run(s.name+"/"+s.in.String(), func(b *testing.B) {
				for b.Loop() {
					s.Run(dst, x, x, x)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(n*b.N), "ns/element")
			})
		})
	})
}
