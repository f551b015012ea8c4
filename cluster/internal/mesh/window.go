package mesh

import (
	"fmt"
	"sync"
)

const (
	// minWindow is how much one call may send to another without hearing from it.
	minWindow = 2 << 20
	// maxWindow is as far as the receiver widens that, for a link with a long delay.
	maxWindow = 32 << 20
	// spareBytes is how much all the windows of a mesh together may be widened by.
	spareBytes = 128 << 20
	// renewBytes is how much a call uses before it gives credit for it.
	renewBytes = minWindow / 2
)

// A window is the receiver's account of the bulk data from one rank to one call. Its
// size bounds what has been sent and not used, and so what can pile up here. The
// sender only adds up the credit that it is given. The zero window has minWindow bytes.
type window struct {
	extra int // of its size, taken from the mesh's spare
	taken int // bytes that arrived, less those given back as credit
	freed int // the part of taken that the call is done with
	used  int // all that the call is done with
}

func (w *window) size() int { return minWindow + w.extra }

// admit counts bytes that begin to arrive.
func (w *window) admit(bytes int) error {
	if w.taken += bytes; w.taken > w.size() {
		return fmt.Errorf("it sent more than its window of %d bytes", w.size())
	}
	return nil
}

// use counts bytes that the call is done with, and returns the credit to send.
func (w *window) use(bytes int) (credit int) {
	w.used += bytes
	if w.freed += bytes; w.freed >= renewBytes {
		credit, w.taken, w.freed = w.freed, w.taken-w.freed, 0
	}
	return credit
}

// wanted returns the size that would keep the sender busy, when the call waits for
// so many bytes. A call that asks for a little at a time, as in a broadcast, is
// judged by what it has used so far.
func (w *window) wanted(awaited int) int { return max(awaited, 4*(w.used&^(renewBytes-1))) }

// widen grows the window towards size, as far as s allows, and returns the credit to send.
func (w *window) widen(size int, s *spare) (credit int) {
	if size > w.size() {
		credit = s.take(size - w.size())
		w.extra += credit
	}
	return credit
}

// spare counts the part of spareBytes that windows hold. When it is all taken, other
// windows stay as they are, so their rounds are slower but never wait for it.
type spare struct {
	mu    sync.Mutex
	taken int
}

func (s *spare) take(bytes int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	bytes = min(bytes, spareBytes-s.taken)
	s.taken += bytes
	return bytes
}

func (s *spare) giveBack(bytes int) {
	if bytes > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken -= bytes
	}
}
