package kernels

import (
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A variant is a full set of kernels for one kind of CPU. Its functions check
// nothing, and assembly cannot be preempted, so the exported functions check
// lengths and hand the work over in bounded pieces.
type variant struct {
	name string

	folds foldTable

	widenFloat16, widenBFloat16   func(dst []float32, src []uint16)
	narrowFloat16, narrowBFloat16 func(dst []uint16, src []float32)

	zip      [binaryCount]func(dst, a, b []float32)
	zipRight [binaryCount]func(dst, a []float32, b float32)
	zipLeft  [binaryCount]func(dst, b []float32, a float32)
	scaleAdd func(dst, x, y []float32, scale float32)

	relu, exp, tanh, sigmoid func(dst, x []float32)
	reluGrad                 func(dst, grad, x []float32)

	sum func(x []float32) float64
	max func(x []float32) float32

	products products
}

// foldTable holds a fold for each element type and reduction, or nil where
// there is none and a tree must do the work.
type foldTable [elem.Float64 + 1][elem.BitXor + 1]func(*pass)

// active is the best variant that this CPU can run. Only tests change it.
var active *variant

func init() {
	all := variants()
	active = all[len(all)-1]
}

// portable returns the plain Go twins.
func portable() *variant {
	v := &variant{
		name:           "go",
		folds:          portableFolds(),
		widenFloat16:   widenFloat16Go,
		widenBFloat16:  widenBFloat16Go,
		narrowFloat16:  narrowFloat16Go,
		narrowBFloat16: narrowBFloat16Go,
		scaleAdd:       scaleAddGo,
		relu:           reluGo,
		reluGrad:       reluGradGo,
		exp:            expGo,
		tanh:           tanhGo,
		sigmoid:        sigmoidGo,
		sum:            sumGo,
		max:            maxGo,
		products:       productsGo,
	}
	for op := range binaryCount {
		v.zip[op], v.zipRight[op], v.zipLeft[op] = op.zipGo, op.zipRightGo, op.zipLeftGo
	}
	return v
}

// piece is the most elements that one call of an elementwise kernel is given:
// some tens of microseconds of work.
const piece = 1 << 14

// inPieces calls f on consecutive ranges that cover [0, n).
func inPieces(n int, f func(lo, hi int)) {
	for lo := 0; lo < n; lo += piece {
		f(lo, min(lo+piece, n))
		if n > piece {
			preemptionPoint()
		}
	}
}

// preemptionPoint lets the scheduler and the collector stop this goroutine. A
// loop around assembly needs one: a signal almost never lands in its Go code,
// and only a Go function that calls another has the prologue that checks.
//
//go:noinline
func preemptionPoint() { nothing() }

//go:noinline
func nothing() {}

// unescaped hides p from escape analysis, which would otherwise move to the
// heap whatever is passed to a function value. No kernel keeps an argument.
//
//go:nosplit
func unescaped[T any](p *T) *T {
	address := uintptr(unsafe.Pointer(p))
	return *(**T)(unsafe.Pointer(&address))
}

// borrow returns s[lo:hi], unescaped. It panics if hi is past s's length.
func borrow[T any](s []T, lo, hi int) []T {
	s = s[:len(s):len(s)][lo:hi]
	return *unescaped(&s)
}

// input borrows s[lo:hi] for a kernel to read.
func input[T any](s []T, lo, hi int) []T {
	part := borrow(s, lo, hi)
	raceRead(part)
	return part
}

// output borrows s[lo:hi] for a kernel to write.
func output[T any](s []T, lo, hi int) []T {
	part := borrow(s, lo, hi)
	raceWrite(part)
	return part
}

// convert runs a kernel of one input on each element of src.
func convert[D, S any](kernel func(dst []D, src []S), dst []D, src []S) {
	inPieces(len(src), func(lo, hi int) { kernel(output(dst, lo, hi), input(src, lo, hi)) })
}
