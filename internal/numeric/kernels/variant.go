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

	level int // of the kernels that it takes from a choice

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
	return &variant{
		name:     "go",
		folds:    portableFolds(),
		products: productsGo,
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
