package mailbox

import (
	"github.com/troupe-engine/troupe/internal/ring"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// lanes is a mailbox's backlog: a queue for each lane, served in turn.
type lanes struct {
	turns ring.Queue[*lane] // the lanes that hold messages
	byID  map[uint64]*lane
	idle  *lane // the last lane to empty, kept so that a steady sender allocates nothing
	count int
}

type lane struct {
	id      uint64
	waiting ring.Queue[queued]
}

type queued struct {
	message messaging.Message
	short   bool
}

func (ls *lanes) push(m messaging.Message, route messaging.Route) {
	id, q := route.Lane, queued{m, route.Short}
	l := ls.idle
	if l != nil && l.id == id {
		ls.idle = nil
	} else if l = ls.byID[id]; l == nil {
		l = ls.open(id)
	}
	if l.waiting.Len() == 0 {
		ls.turns.Push(l)
	}
	if route.Paused {
		l.waiting.PushFront(q)
		ls.moveLast(l)
	} else {
		l.waiting.Push(q)
	}
	ls.count++
}

func (ls *lanes) moveLast(l *lane) {
	for range ls.turns.Len() {
		if other := ls.turns.Pop(); other != l {
			ls.turns.Push(other)
		}
	}
	ls.turns.Push(l)
}

// others counts the lanes that hold messages, apart from one.
func (ls *lanes) others(id uint64) int {
	if l := ls.byID[id]; l != nil && l.waiting.Len() > 0 {
		return ls.turns.Len() - 1
	}
	return ls.turns.Len()
}

func (ls *lanes) open(id uint64) *lane {
	if ls.byID == nil {
		ls.byID = map[uint64]*lane{}
	}
	l := &lane{id: id}
	ls.byID[id] = l
	return l
}

func (ls *lanes) nextIsShort() bool { return ls.turns.At(0).waiting.At(0).short }

func (ls *lanes) pop() messaging.Message {
	l := ls.turns.Pop()
	q := l.waiting.Pop()
	ls.count--
	if l.waiting.Len() > 0 {
		ls.turns.Push(l)
		return q.message
	}
	if ls.idle != nil {
		delete(ls.byID, ls.idle.id)
	}
	ls.idle = l
	return q.message
}
