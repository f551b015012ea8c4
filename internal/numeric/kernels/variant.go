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
	// fetchesOnce says that a non-temporal prefetch is the quickest way from memory. That is
	// so on AMD's processors. Intel's keep such lines in L1 alone, and would drop them too soon.
	fetchesOnce bool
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
// If it were inlined, the compiler could keep the result as an integer, which
// would go stale when the stack moved.
//
//go:noinline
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

// checkRead and checkWrite panic if s lacks the n elements that a kernel touches, and inform the race detector.
func checkRead[T any](s []T, n int)  { raceRead(s[:len(s):len(s)][:n]) }
func checkWrite[T any](s []T, n int) { raceWrite(s[:len(s):len(s)][:n]) }
