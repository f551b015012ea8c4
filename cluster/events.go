package cluster

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/ring"
)

const (
	keptEvents  = 1024
	shownEvents = 64 // on the debug page
)

// An Event is a change in a job, as one process hears of it.
type Event struct {
	_ [0]func() // not comparable, so that any field can be added

	Kind EventKind
	// Time is when this process heard.
	Time time.Time
	// Generation is the number of the newest that it knew of then.
	Generation int
	// Member is who joined, left or was lost.
	Member Member
	// Count is of processes or of events, as the kind says.
	Count int
	// Err is the cause of an EventLost or EventOut.
	Err error
}

// An EventKind says what happened. More kinds may be added.
type EventKind string

const (
	// EventBegan says that a generation of Count processes began.
	EventBegan EventKind = "began"
	// EventJoined follows EventBegan for each Member that is new to this process, or is back
	// after a loss. The first generation has one for every member.
	EventJoined EventKind = "joined"
	// EventLeft says that Member has closed its node, or has begun to drain.
	EventLeft EventKind = "left"
	// EventLost says that Member is lost, because of Err.
	EventLost EventKind = "lost"
	// EventNewcomers says that Count processes now wait for the next generation.
	EventNewcomers EventKind = "newcomers"
	// EventOut says that this process is out of the job or has closed, because of Err. It is the last.
	EventOut EventKind = "out"
	// EventMissed stands for Count events that were dropped before this reader came to them.
	EventMissed EventKind = "missed"
)

// String describes e in a line.
func (e Event) String() string {
	switch e.Kind {
	case EventBegan:
		return fmt.Sprintf("generation %d began, of size %d", e.Generation, e.Count)
	case EventJoined, EventLeft:
		return fmt.Sprintf("%v %s", e.Member, e.Kind)
	case EventLost, EventOut:
		return fmt.Sprintf("%s: %v", e.Kind, e.Err)
	}
	return fmt.Sprintf("%s: %d", e.Kind, e.Count)
}

// Events yields what has happened to the job since Join, and then each change as it comes.
// It ends after EventOut, or when ctx does. The node keeps the last 1,024 events, and
// waits for no reader: one that falls further behind gets an EventMissed.
func (n *Node) Events(ctx context.Context) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		if !n.usable() {
			yield(Event{Kind: EventOut, Time: time.Now(), Err: errNoNode})
			return
		}
		if ctx == nil {
			yield(Event{Kind: EventOut, Time: time.Now(), Err: checkContext(ctx)})
			return
		}
		for next := 0; ctx.Err() == nil; {
			e, more := n.history.read(&next)
			if more == nil && (!yield(e) || e.Kind == EventOut) {
				return
			}
			if more != nil {
				select {
				case <-more:
				case <-ctx.Done():
				}
			}
		}
	}
}

// A history keeps a node's latest events. Only the node's actor adds to it.
type history struct {
	mu         sync.Mutex
	events     ring.Queue[Event]
	dropped    int
	more       chan struct{} // closed by the next event
	generation int
	gone       map[int]Member // by process number, the last to go, until it is back
}

func newHistory() *history { return &history{more: make(chan struct{}), gone: map[int]Member{}} }

// add needs the lock.
func (h *history) add(e Event) {
	e.Time, e.Generation = time.Now(), h.generation
	if h.events.Len() == keptEvents {
		h.events.Pop()
		h.dropped++
	}
	h.events.Push(e)
	close(h.more)
	h.more = make(chan struct{})
}

func (h *history) note(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.add(e)
}

func (h *history) began(g *generation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	first := h.generation == 0
	h.generation = g.view.Generation
	h.add(Event{Kind: EventBegan, Count: len(g.listed)})
	for i, m := range g.listed {
		if first || g.view.Places[i].Was < 0 || h.gone[m.Process].ID == m.ID {
			delete(h.gone, m.Process)
			h.add(Event{Kind: EventJoined, Member: m})
		}
	}
}

func (h *history) departed(who membership.Place, why error) {
	e := Event{Kind: EventLeft, Member: memberAt(who, MemberLeft)}
	if why != nil {
		e = Event{Kind: EventLost, Member: memberAt(who, MemberLost), Err: why}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.gone[who.Rank] = e.Member
	h.add(e)
}

// read returns the event numbered next, and moves that on. If there is none yet, it
// returns a channel to wait on.
func (h *history) read(next *int) (_ Event, more <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch i := *next - h.dropped; {
	case i < 0:
		*next = h.dropped
		return Event{Kind: EventMissed, Time: time.Now(), Generation: h.generation, Count: -i}, nil
	case i < h.events.Len():
		*next++
		return h.events.At(i), nil
	}
	return Event{}, h.more
}

// absent lists the processes that have gone, and whose numbers no member has.
func (h *history) absent(members []Member) []Member {
	h.mu.Lock()
	gone := maps.Clone(h.gone)
	h.mu.Unlock()
	for _, m := range members {
		delete(gone, m.Process)
	}
	return slices.SortedFunc(maps.Values(gone), func(a, b Member) int { return a.Process - b.Process })
}

func (h *history) latest() []snapshot.Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	shown := make([]snapshot.Event, min(h.events.Len(), shownEvents))
	for i := range shown {
		e := h.events.At(h.events.Len() - 1 - i)
		shown[i] = snapshot.Event{Time: e.Time, Kind: string(e.Kind), Text: e.String()}
	}
	return shown
}
