package dense

import (
	"reflect"
	"runtime"
	"slices"
	"sync"
	"unsafe"
	"weak"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// Go clears all that it allocates, which for a simple op takes as long as the op. So the
// memory of large results is used again, once the collector has found that nothing points
// into it. A finalizer is the only way to hear of that and still have the memory.

const (
	// A block is a whole number of units, which bounds the array types that are made.
	blockUnit  = 32 << 10
	leastBlock = 256 << 10
	// mostWatched bounds the bytes that have a finalizer, for they outlast their death by one collection.
	mostWatched = 32 << 20
	// Blocks that live long, such as weights, must not count for ever. So one byte is
	// forgotten for so many that are turned away.
	forgetRatio = 16
)

// A recycler's zero value is ready.
type recycler struct {
	mu      sync.Mutex
	watched int         // bytes
	dead    []deadBlock // newest last
}

// A deadBlock is freed by the next collection, unless it is taken first.
type deadBlock struct {
	start weak.Pointer[byte]
	size  int
}

// results is for the whole process, as the collector is.
var results recycler

// Result is Allocate for an op's result, which is likely to die soon. It takes a shape
// that Check has passed.
func (b *Budget) Result(t elem.Type, shape []int) (*Tensor, error) {
	count := 1
	for _, n := range shape {
		count *= n
	}
	size := count * t.Size()
	if b != nil || size < leastBlock || size > mostWatched {
		return b.Allocate(t, shape)
	}
	start := results.take((size + blockUnit - 1) / blockUnit * blockUnit)
	if start == nil {
		return b.Allocate(t, shape)
	}
	d := around(unsafe.Pointer(start), t, shape, count)
	Scribble(d.Bytes())
	return d, nil
}

// take returns the start of a block, or nil if the caller is to allocate as usual.
func (r *recycler) take(size int) *byte {
	start, watch := r.admit(size)
	if !watch {
		return start
	}
	if start == nil {
		err := withinLimit(size, func() { // only what new returns may have a finalizer
			start = (*byte)(reflect.New(reflect.ArrayOf(size/8, reflect.TypeFor[uint64]())).UnsafePointer())
		})
		if err != nil {
			return nil
		}
	}
	runtime.SetFinalizer(start, func(start *byte) { r.keep(start, size) })
	return start
}

// admit reports whether one more block may be watched, and gives a dead one if it can.
func (r *recycler) admit(size int) (start *byte, watch bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := len(r.dead) - 1; i >= 0 && start == nil; i-- {
		if r.dead[i].size == size {
			start, r.dead = r.dead[i].start.Value(), slices.Delete(r.dead, i, i+1)
		}
	}
	if r.watched+size > min(mostWatched, MaxBytes()/64) {
		r.watched = max(r.watched-size/forgetRatio, 0)
		return start, false
	}
	r.watched += size
	return start, true
}

func (r *recycler) keep(start *byte, size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watched = max(r.watched-size, 0)
	if len(r.dead) == mostWatched/leastBlock {
		r.dead = slices.Delete(r.dead, 0, 1)
	}
	r.dead = append(r.dead, deadBlock{weak.Make(start), size})
}
