package round

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A walk sends a table any event at any time, in scopes that it makes on the way.
type walk struct {
	*rapid.T
	table   *Table
	effects fates
	scopes  []*Scope
	calls   []*Call

	choices  []int
	replays  bool // the choices of another walk
	seatsAll bool // so that no call stays held
}

func newWalk(t *rapid.T, size int) *walk {
	w := &walk{T: t, scopes: []*Scope{NewScope(size)}}
	w.table = NewTable(&w.effects, Limits{Scopes: 6, Abandoned: 2, Unattended: 4, Remembered: 2})
	return w
}

func (w *walk) below(n int, label string) (choice int) {
	if w.replays {
		choice, w.choices = w.choices[0], w.choices[1:]
		return choice
	}
	choice = rapid.IntRange(0, n-1).Draw(w.T, label)
	w.choices = append(w.choices, choice)
	return choice
}

func (w *walk) anyRank() (*Scope, int) {
	s := w.scopes[w.below(len(w.scopes), "scope")]
	return s, w.below(s.size, "rank")
}

var walkKinds = []Kind{Barrier, Gather, Transfer, Split, Resync, Open, Accept, Skip, Run}

// arrive makes one kind of call on some ranks of a scope, so that rounds often fill.
func (w *walk) arrive(*rapid.T) {
	s, peer := w.anyRank()
	like := Call{Desc: Desc{Kind: walkKinds[w.below(len(walkKinds), "kind")]}, Scope: s, Holder: true, From: peer, Key: "k"[:w.below(2, "key")]}
	if like.Kind == Gather {
		like.Root, like.Quorum = peer, w.below(s.size+1, "quorum")
	}
	first := w.below(s.size, "first")
	for i := range s.size {
		c, rank := like, (first+i)%s.size
		c.Rank, c.Owner, c.Timed, c.Blocking = rank, new(fate), rank != 1, c.Kind != Skip && w.below(2, "blocking") == 1
		switch w.below(12, "fault") {
		case 8, 9:
			continue
		case 10:
			c.Invalid = errors.ErrUnsupported
		case 11:
			c.Withdrawn = context.Canceled
		}
		switch c.Kind {
		case Skip:
			c.Withdrawn, c.Invalid = context.Canceled, nil
		case Open:
			if w.below(2, "among") == 1 && rank != peer {
				c.Among = []int{peer, rank}
			}
		case Split:
			c.Part = w.below(3, "colour") - 1
		case Transfer:
			if c.Part = w.below(2, "seat"); c.Part == SenderSeat {
				c.From, c.To = rank, peer
			} else {
				c.To = rank
				if w.below(3, "any sender") == 0 {
					c.From, c.Blocking = AnySender, false
				}
			}
		}
		w.calls = append(w.calls, &c)
		if w.table.Arrive(&c); w.seatsAll {
			w.table.seatHeld()
		}
	}
}

func (w *walk) onAnyCall(event func(*Call)) func(*rapid.T) {
	return func(*rapid.T) {
		if n := len(w.calls); n > 0 {
			event(w.calls[n-1-w.below(n, "call")])
		}
	}
}

func (w *walk) check(*rapid.T) {
	waiting := 0
	for _, c := range w.calls {
		f := fateOf(c)
		if f.ended > 1 {
			w.Fatalf("%v of rank %d ended twice", c.Desc, c.Rank)
		}
		waiting += 1 - f.ended
		if s, ok := c.NewScope.(*Scope); ok && !slices.Contains(w.scopes, s) {
			w.scopes = append(w.scopes, s)
		}
		if f.with != nil {
			w.checkCommit(c, f.with)
		}
	}
	if counted := w.table.pending + bits.OnesCount64(w.table.held.come); waiting != counted {
		w.Fatalf("%d calls wait, and the table counts %d", waiting, counted)
	}
}

func (w *walk) checkCommit(c *Call, with []*Call) {
	needed := c.Series().Seats(c.Scope.(*Scope).size)
	if c.Quorum > 0 {
		needed = c.Quorum
		if !slices.Contains(c.Contributors, c.Root) {
			w.Fatalf("%v was committed without its root", c.Desc)
		}
	}
	if len(with) < needed || c.Invalid != nil || c.Withdrawn != nil {
		w.Fatalf("%+v was committed among %d", c, len(with))
	}
	for i, other := range with {
		if other.Desc != c.Desc || other.Scope != c.Scope || other.Series() != c.Series() || i > 0 && other.Seat() <= with[i-1].Seat() {
			w.Fatalf("%+v was committed with %+v", c, other)
		}
	}
}

// end closes the table, or has every rank leave. Neither may leave a call waiting.
func (w *walk) end(closing bool) {
	if closing {
		w.table.Close(context.Canceled, errors.ErrUnsupported)
	}
	for _, s := range w.scopes {
		for rank := 0; rank < s.size && s.parent == nil; rank++ { // the others follow their parents
			w.table.Leave(s, rank, nil)
		}
	}
	w.check(w.T)
	begun := 0
	for _, s := range w.scopes {
		if s.opened != nil {
			begun++
		}
		h := held(w.table, s)
		if closing || s.parent != nil { // nobody can reach them, so they are dropped whole
			h.series, h.unattended = 0, 0
		}
		if h != (holdings{}) {
			w.Fatalf("left behind: %v", h)
		}
	}
	if w.effects.released != begun {
		w.Fatalf("%d scopes were opened, and %d were released", begun, w.effects.released)
	}
}

func (w *walk) events() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"": w.check, "arrive": w.arrive, "arrive again": w.arrive, "arrive once more": w.arrive,
		"cancel": w.onAnyCall(func(c *Call) { w.table.Cancel(c, context.Canceled) }),
		"cut off": w.onAnyCall(func(c *Call) {
			if c.Quorum > 0 && c.Rank == c.Root {
				w.table.CutOff(c)
			}
		}),
		"tick": func(*rapid.T) {
			for range w.below(TicksPerTimeout+2, "ticks") {
				w.table.Tick()
			}
		},
		"give up": func(*rapid.T) {
			switch s, rank := w.anyRank(); w.below(8, "how") {
			case 5:
				w.table.Leave(s, rank, nil)
			case 6:
				w.table.Leave(s, rank, context.Canceled)
			case 7:
				w.table.Abort(s, rank, context.Canceled)
			}
		},
	}
}

func TestAnyEventsEndEveryCallOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWalk(t, rapid.IntRange(1, 4).Draw(t, "size"))
		t.Repeat(w.events())
		w.end(rapid.Bool().Draw(t, "close"))
	})
}

func (w *walk) outcomes() []string {
	lines := []string{fmt.Sprint("needs a tick: ", w.table.NeedsTick())}
	for _, c := range w.calls {
		f := fateOf(c)
		line := fmt.Sprintf("%v of rank %d: ended %d times, among %d, with %+v", c.Desc, c.Rank, f.ended, len(f.with), f.failure)
		if f.with != nil {
			line += fmt.Sprint(", the last being ", c.Last)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestHoldingChangesNoOutcome(t *testing.T) {
	testenv.Slow(t)
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(2, 4).Draw(t, "size")
		w, twin := newWalk(t, size), newWalk(t, size)
		twin.replays, twin.seatsAll = true, true
		events, twinEvents := w.events(), twin.events()
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(events))), 30, 30).Draw(t, "events") {
			events[name](t)
			twin.choices, w.choices = w.choices, nil
			twinEvents[name](t)
			want := twin.outcomes()
			for i, got := range w.outcomes() {
				if got != want[i] {
					t.Fatalf("held: %s\nseated: %s", got, want[i])
				}
			}
		}
	})
}
