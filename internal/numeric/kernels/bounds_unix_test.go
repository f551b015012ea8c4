//go:build unix

package kernels

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// atPageEnd copies s to just before a page that cannot be read. Guard values
// show a stray write; only this shows a stray read.
func atPageEnd[T any](t *testing.T, s []T) []T {
	b, page := elem.Bytes(s), os.Getpagesize()
	end := (len(b)/page + 1) * page
	mapped, err := unix.Mmap(-1, 0, end+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := unix.Munmap(mapped); err != nil {
			t.Error(err)
		}
	})
	if err := unix.Mprotect(mapped[end:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	copy(mapped[end-len(b):], b)
	return elem.Slice[T](mapped[end-len(b) : end])
}

func TestKernelsReadNothingPastTheirSlices(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		rng := newRand()
		place := func(s []byte) []byte { return atPageEnd(t, s) }
		for _, n := range []int{1, 8, 43, 64, 77} {
			eachReduction(func(typ elem.Type, op elem.Op) {
				p := newProblem(rng, typ, op, 2, n)
				bufs := [][]byte{atPageEnd(t, p.srcs[0]), atPageEnd(t, p.srcs[1])}
				Reduce(typ, op, bufs, bufs, 0, n)
				p.check(t, "Reduce", bufs[1], p.want(2), p.srcs[1], 0, n)
			})

			checkColumns(t, Grid{Blocks: 2, Rows: 2, Width: n, DstStride: n, SrcStride: 2 * n, RowStride: n}, 0, place)
			checkMoves(t, 17, n, place)
		}
		const n = 32
		last := place(make([]byte, 8*n))
		eachAssembly(func(s subject) {
			var inputs [][]byte
			for _, size := range s.sizes {
				inputs = append(inputs, last[len(last)-n*size:])
			}
			s.result(n, inputs...)
		})
	})
}
