package board

import "sync/atomic"

// A Meeting is one call's view of the boards of a round.
type Meeting struct {
	seats []seat
	own   int
	step  uint64
	ready int // the seats before it have posted this step
	fence atomic.Uint32
}

// A seat is the board of one call.
type seat struct {
	rank   int
	serial uint64
	cell   *cell
	slots  []byte
}

func (s *seat) owned() bool { return s.cell.owner.Load() == s.serial }
func (s *seat) reads() bool { return s.cell.step.Load() != finished && s.owned() }

// NewMeeting returns the meeting of the call in seat own. Add every seat to it, in order.
func NewMeeting(own, seats int) *Meeting { return &Meeting{own: own, seats: make([]seat, 0, seats)} }

// Add adds the next seat, whose call has taken board n of memory. It reports whether
// there is such a board.
func (m *Meeting) Add(rank int, serial uint64, memory Memory, n Number) bool {
	if n < 1 || int(n) > memory.Boards() {
		return false
	}
	m.seats = append(m.seats, seat{rank, serial, memory.cell(n), memory.slots(n)})
	return true
}

func (m *Meeting) slot(seat int, step uint64) []byte {
	n := m.SlotBytes()
	return m.seats[seat].slots[int(step%2)*n:][:n:n]
}

// SlotBytes returns the length of every slot.
func (m *Meeting) SlotBytes() int { return len(m.seats[0].slots) / 2 }

// Next returns the slot that this call fills for the next step. It may be written once
// Awaited has returned [Nobody] for the step before.
func (m *Meeting) Next() []byte { return m.slot(m.own, m.step+1) }

// Shown returns the slot that a seat posted in this step. It must only be read.
func (m *Meeting) Shown(seat int) []byte { return m.slot(seat, m.step) }

// Post begins the next step, and calls wake for each seat that sleeps until then.
func (m *Meeting) Post(wake func(seat int)) {
	m.step, m.ready = m.step+1, 0
	m.seats[m.own].cell.step.Store(m.step)
	for i := range m.seats {
		if m.seats[i].cell.awaits.Load() == uint64(m.own)+1 && i != m.own {
			wake(i)
		}
	}
}

// Nobody is the seat that is awaited when all have posted.
const Nobody = -1

// Awaited returns a seat that has not posted this step. One that has given its board up
// is awaited for ever: the reason comes in a message, as for any other failure.
func (m *Meeting) Awaited() (seat int) {
	for ; m.ready < len(m.seats); m.ready++ {
		if s := &m.seats[m.ready]; s.cell.step.Load() < m.step || !s.owned() {
			return m.ready
		}
	}
	return Nobody
}

// SleepFor asks seat to wake this call when it posts, or with [Nobody] takes that back.
// The caller then looks at Awaited once more, so one of the two sees the other's store.
func (m *Meeting) SleepFor(seat int) { m.seats[m.own].cell.awaits.Store(uint64(seat + 1)) }

// Finish follows the last read, and reports whether all that was read was this round's.
// If not, Awaited returns a seat that has given up.
func (m *Meeting) Finish() bool {
	// On arm64 an atomic load may pass earlier plain loads, but not an atomic store.
	m.fence.Store(0)
	if m.ready = 0; m.Awaited() != Nobody {
		return false
	}
	m.seats[m.own].cell.step.Store(finished)
	return true
}
