package board

import "slices"

// A Pool hands out the boards of this process. One goroutine at a time may use it.
type Pool struct {
	memory Memory
	taken  [MaxBoards]bool
	// readers may still be reading a board that is no longer taken.
	readers [MaxBoards][]seat
}

// Take returns a board for the call serial, or 0 if none is free. It does not wait for
// a reader that gone reports lost: if that one lives, the check after reading stops it.
// The memory must be the same each time.
func (p *Pool) Take(memory Memory, serial uint64, gone func(rank int) bool) Number {
	p.memory = memory
	for i := range p.memory.Boards() {
		if p.taken[i] || slices.ContainsFunc(p.readers[i], func(s seat) bool { return s.reads() && !gone(s.rank) }) {
			continue
		}
		p.taken[i], p.readers[i] = true, p.readers[i][:0]
		c := p.memory.cell(Number(i + 1))
		c.owner.Store(serial)
		// On arm64 an atomic store does not hold back later plain stores, and a load does.
		c.owner.Load()
		c.step.Store(0)
		return Number(i + 1)
	}
	return 0
}

// Release returns a board. If its call used it to the end, done is that meeting. If done
// is nil, any peer that still counts on the board will fail its check.
func (p *Pool) Release(n Number, done *Meeting) {
	if p.taken[n-1] = false; done == nil {
		p.memory.cell(n).owner.Store(0)
		return
	}
	p.readers[n-1] = append(p.readers[n-1], done.seats...)
}

// Taken counts the boards that calls hold.
func (p *Pool) Taken() (n int) {
	for _, taken := range p.taken {
		if taken {
			n++
		}
	}
	return n
}
