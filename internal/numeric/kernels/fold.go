package kernels

import (
	"math/bits"
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

type number interface{ integer | float32 | float64 }

// portableFolds returns the plain Go folds. The 16-bit floats have none: a
// tree widens them and uses float32's.
func portableFolds() foldTable {
	var f foldTable
	addIntegerFolds[int8](&f, elem.Int8)
	addIntegerFolds[int16](&f, elem.Int16)
	addIntegerFolds[int32](&f, elem.Int32)
	addIntegerFolds[int64](&f, elem.Int64)
	addIntegerFolds[uint8](&f, elem.Uint8)
	addIntegerFolds[uint16](&f, elem.Uint16)
	addIntegerFolds[uint32](&f, elem.Uint32)
	addIntegerFolds[uint64](&f, elem.Uint64)
	addNumberFolds[float32](&f, elem.Float32)
	addNumberFolds[float64](&f, elem.Float64)
	f[elem.Bool][elem.Any] = f[elem.Uint8][elem.BitOr]
	f[elem.Bool][elem.All] = f[elem.Uint8][elem.BitAnd]
	return f
}

func addNumberFolds[T number](f *foldTable, t elem.Type) {
	f[t][elem.Sum] = foldOf(addPairs[T])
	f[t][elem.Prod] = foldOf(mulPairs[T])
	f[t][elem.Min] = foldOf(minPairs[T])
	f[t][elem.Max] = foldOf(maxPairs[T])
}

func addIntegerFolds[T integer](f *foldTable, t elem.Type) {
	addNumberFolds[T](f, t)
	f[t][elem.BitAnd] = foldOf(andPairs[T])
	f[t][elem.BitOr] = foldOf(orPairs[T])
	f[t][elem.BitXor] = foldOf(xorPairs[T])
}

// goBlock is how many elements a plain Go fold takes through its tree at once.
const goBlock = 64

// foldOf builds a fold from a loop that combines two slices.
func foldOf[T number](pairs func(dst, a, b []T)) func(*pass) {
	return func(p *pass) {
		var zero T
		var space [foldWidth / 2 * goBlock]T
		scratch := unescaped(&space)[:]
		block := goBlock * int(unsafe.Sizeof(zero))
		for at := 0; at < p.size; at += block {
			size := min(block, p.size-at)
			result := subtree(pairs, p.srcs, p.srcAt+at, size, scratch)
			if p.divisor != 0 {
				divideRight(scratch[:len(result)], result, T(p.divisor))
				result = scratch[:len(result)]
			}
			for _, dst := range p.dsts {
				copy(dst[p.dstAt+at:], elem.Bytes(result))
			}
		}
	}
}

// subtree combines size bytes of srcs. It returns a lone source as it is, and
// any other result at the start of scratch.
func subtree[T number](pairs func(dst, a, b []T), srcs [][]byte, at, size int, scratch []T) []T {
	if len(srcs) == 1 {
		return elem.Slice[T](srcs[0][at : at+size])
	}
	split := 1 << (bits.Len(uint(len(srcs)-1)) - 1)
	left := subtree(pairs, srcs[:split], at, size, scratch)
	right := subtree(pairs, srcs[split:], at, size, scratch[len(left):])
	pairs(scratch[:len(left)], left, right)
	return scratch[:len(left)]
}
