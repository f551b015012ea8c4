package kernels

import (
	"testing"
)

// checkMoves has place put the slices.
func checkMoves(t *testing.T, rows, width int, place func([]byte) []byte) {
	rng, stride := newRand(), width+3
	for _, size := range []int{1, 2, 4, 8} {
		word := Word(size)
		src := place(drawElements(rng, word, (rows-1)*stride+width))
		check := func(name string, move func(dst []byte), from func(i int) int) {
			dst := place(make([]byte, rows*width*size))
			move(dst)
			for i := range rows * width {
				if bitsAt(word, dst, i) != bitsAt(word, src, from(i)) {
					t.Fatalf("%s of %d by %d, of %v: element %d is wrong", name, rows, width, word, i)
				}
			}
		}
		check("CopyRows", func(dst []byte) { CopyRows(size, dst, src, width, stride) }, func(i int) int { return i/width*stride + i%width })
		check("Spread", func(dst []byte) { Spread(size, dst, src, width, stride) }, func(i int) int { return i / width * stride })
		check("Transpose", func(dst []byte) { Transpose(size, dst, src, rows, width, rows, stride) }, func(i int) int { return i%rows*stride + i/rows })
	}
}

func TestMovesPutEveryElementInItsPlace(t *testing.T) {
	eachVariant(t, func(t *testing.T) {
		for _, shape := range [][2]int{{1, 1}, {1, 70}, {70, 1}, {40, 3}, {3, 40}, {8, 8}, {16, 4}, {19, 21}, {64, 16}, {67, 35}} {
			checkMoves(t, shape[0], shape[1], func(b []byte) []byte { return guardedBytes(t, b, 64, 64, 0xa5) })
		}
	})
}
