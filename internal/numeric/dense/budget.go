package dense

import (
	"maps"
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// leastSweep is how many tensors a Budget holds before it looks for dead ones.
const leastSweep = 1024

// A Budget limits the bytes of the tensors that one engine's ops have made, and
// that something still points to. A nil Budget has no limit.
type Budget struct {
	limit int64

	mu      sync.Mutex
	used    int64
	sizes   map[weak.Pointer[byte]]int64 // by keyOf
	sweepAt int
}

// NewBudget returns nil for a limit of 0.
func NewBudget(limit int64) *Budget {
	if limit == 0 {
		return nil
	}
	return &Budget{limit: limit, sizes: map[weak.Pointer[byte]]int64{}, sweepAt: leastSweep}
}

// Allocate makes a tensor for a caller who writes every element.
func (b *Budget) Allocate(t elem.Type, shape []int) (*Tensor, error) {
	size := 0
	if b != nil {
		count, err := Check(t, shape)
		if err != nil {
			return nil, err
		}
		size = count * t.Size()
	}
	if size > inlineBytes {
		if err := b.reserve(size); err != nil {
			return nil, err
		}
	}
	d, err := New(t, shape)
	if size > inlineBytes {
		b.settle(d, size)
	}
	Scribble(d.Bytes())
	return d, err
}

// Adopt counts a tensor that was made elsewhere, unless it is counted already.
func (b *Budget) Adopt(d *Tensor) error {
	size := len(d.Bytes())
	if b == nil || size <= inlineBytes {
		return nil
	}
	b.mu.Lock()
	_, counted := b.sizes[keyOf(d)]
	b.mu.Unlock()
	if counted {
		return nil
	}
	err := b.reserve(size)
	if err == nil {
		b.settle(d, size)
	}
	return err
}

// keyOf points to d's first byte, which a view keeps alive too. A weak pointer to mapped
// or C memory would end the process, so lent elements count for as long as d itself lives.
func keyOf(d *Tensor) weak.Pointer[byte] {
	if d.lent {
		return weak.Make((*byte)(unsafe.Pointer(d)))
	}
	return weak.Make((*byte)(d.data))
}

func (b *Budget) reserve(size int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	const collections = 2 // a sync.Pool outlasts the first
	for done := 0; int64(size) > b.limit-b.used; done++ {
		if done == collections || int64(size) > b.limit {
			return errs.New(errs.ResourceExhausted, "the engine has no room for %d more bytes: %d of its limit of %d are in use", size, b.used, b.limit)
		}
		if b.sweep(); int64(size) > b.limit-b.used {
			runtime.GC()
			b.sweep()
		}
	}
	b.used += int64(size)
	return nil
}

// settle ties reserved bytes to d, or gives them back if d is nil or counted.
func (b *Budget) settle(d *Tensor, size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if d == nil {
		b.used -= int64(size)
		return
	}
	key := keyOf(d)
	b.used -= b.sizes[key]
	if b.sizes[key] = int64(size); len(b.sizes) >= b.sweepAt {
		b.sweep()
	}
}

func (b *Budget) sweep() {
	maps.DeleteFunc(b.sizes, func(p weak.Pointer[byte], size int64) bool {
		dead := p.Value() == nil
		if dead {
			b.used -= size
		}
		return dead
	})
	b.sweepAt = max(2*len(b.sizes), leastSweep)
}
