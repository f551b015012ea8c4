package program

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/tensor"
)

// maxIdle is the most bytes that one run sets aside for later steps.
const maxIdle = 256 << 20

// A buffer is the elements of values that only one frame can see.
type buffer struct {
	data   []byte
	tensor *dense.Tensor // as it was last handed out
	users  int           // slots, and one for good if it has escaped
	next   *buffer       // on a free list
}

func (b *buffer) escape() {
	if b != nil {
		b.users++
	}
}

// holds reports whether t's elements lie in b.
func (b *buffer) holds(t *tensor.Tensor) bool {
	return b != nil && (*dense.Tensor)(t).Within(b.data)
}

// memory hands a frame's buffers to its kernels, again and again.
type memory struct {
	reuse  bool
	budget *dense.Budget
	// Free lists by size: of this run, and what the last run left.
	free, stale map[int]*buffer
	idle        int           // bytes in free
	fresh       []*buffer     // handed out since the last settle
	target      *dense.Tensor // if set, where the next output goes
}

func newMemory(reuse bool) memory {
	return memory{reuse: reuse, free: map[int]*buffer{}, stale: map[int]*buffer{}}
}

func (m *memory) Allocate(t elem.Type, shape []int) (*dense.Tensor, error) {
	if m.target != nil {
		return m.target, nil
	}
	size := t.Size()
	for _, length := range shape {
		size *= length
	}
	if !m.reuse || size == 0 {
		return m.budget.Allocate(t, shape)
	}
	b := pop(m.free, size)
	if b != nil {
		m.idle -= size
	} else if b = pop(m.stale, size); b == nil {
		d, err := m.budget.Allocate(t, shape)
		if err != nil && len(m.free)+len(m.stale) > 0 { // idle buffers may be what is in the way
			m.age()
			m.age()
			d, err = m.budget.Allocate(t, shape)
		}
		if err != nil {
			return nil, err
		}
		b = &buffer{data: d.Bytes(), tensor: d}
	}
	if b.tensor.Type() != t || !slices.Equal(b.tensor.Shape(), shape) {
		b.tensor, _ = dense.Wrap(t, shape, b.data)
	}
	b.users, m.fresh = 1, append(m.fresh, b)
	return b.tensor, nil
}

func pop(lists map[int]*buffer, size int) *buffer {
	b := lists[size]
	if b != nil {
		lists[size], b.next = b.next, nil
	}
	return b
}

// claim counts one more user of t's buffer, which is fresh, or else is shared.
func (m *memory) claim(t *tensor.Tensor, shared *buffer) *buffer {
	for _, b := range m.fresh {
		if b.holds(t) {
			shared = b
		}
	}
	if shared != nil {
		shared.users++
	}
	return shared
}

// settle ends a step: its buffers last only if they were claimed.
func (m *memory) settle() {
	for i, b := range m.fresh {
		m.release(b)
		m.fresh[i] = nil
	}
	m.fresh = m.fresh[:0]
}

func (m *memory) release(b *buffer) {
	if b == nil {
		return
	}
	if b.users--; b.users == 0 && m.idle+len(b.data) <= maxIdle {
		dense.Scribble(b.data)
		m.idle += len(b.data)
		b.next, m.free[len(b.data)] = m.free[len(b.data)], b
	}
}

// age ends a run, and lets go of the buffers that it had no use for.
func (m *memory) age() {
	clear(m.stale)
	m.free, m.stale, m.idle = m.stale, m.free, 0
}
