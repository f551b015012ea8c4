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
	// mostWatched bounds the bytes that get a finalizer between two collections, for
	// those outlast their death by one collection.
	mostWatched = 32 << 20
)

// A recycler's zero value is ready.
type recycler struct {
	mu      sync.Mutex
	watched int         // bytes, since the last collection
	dead    []deadBlock // newest last
}

// A deadBlock is freed by the next collection, unless it is taken first.
type deadBlock struct {
	start weak.Pointer[byte]
	size  int
}

// results is for the whole process, as the collector is.
var results recycler

// Result is Allocate for an op's result, which is likely to die soon.
func (b *Budget) Result(t elem.Type, shape []int) (*Tensor, error) {
	count, err := Check(t, shape)
	size := count * t.Size()
	if err != nil || b != nil || size < leastBlock {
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

// take returns the start of a block that will come back when it dies, or nil.
func (r *recycler) take(size int) *byte {
	start, ok := r.admit(size)
	if !ok {
		return nil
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
func (r *recycler) admit(size int) (start *byte, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watched+size > min(mostWatched, MaxBytes()/64) {
		return nil, false
	}
	if r.watched == 0 {
		runtime.AddCleanup(new(*byte), (*recycler).collected, r)
	}
	r.watched += size
	for i := len(r.dead) - 1; i >= 0 && start == nil; i-- {
		if r.dead[i].size == size {
			start, r.dead = r.dead[i].start.Value(), slices.Delete(r.dead, i, i+1)
		}
	}
	return start, true
}

func (r *recycler) collected() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watched = 0
}

func (r *recycler) keep(start *byte, size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.dead) == mostWatched/leastBlock {
		r.dead = slices.Delete(r.dead, 0, 1)
	}
	r.dead = append(r.dead, deadBlock{weak.Make(start), size})
}
