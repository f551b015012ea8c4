package netround

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Snapshot lists the calls of this process that have not finished. It asks no
// other process, so it works when they do not.
func (m *Machine) Snapshot() (g snapshot.Group) {
	g.Boards = m.boards.Taken()
	for _, x := range m.liveInOrder() {
		g.Rounds = append(g.Rounds, x.snapshot())
	}
	for _, e := range m.endpoints {
		for _, s := range e.scopesInOrder() {
			g.Scopes++
			g.Keys += s.series.Len()
			for ks := range s.series.Values {
				g.Ahead += ks.rounds.Len()
			}
			for _, x := range s.calls {
				if s.series.Get(x.series.key) == x.series { // or else a resync has dropped it
					g.Ahead--
				}
			}
			for _, c := range s.accepting {
				g.Rounds = append(g.Rounds, round.Accepting(s.name(), c))
			}
		}
	}
	return g
}

func (x *exchange) snapshot() snapshot.Round {
	s, c := x.series.scope, x.call
	r := snapshot.Round{Scope: s.name(), Key: c.Key, Collective: c.Desc.String(), Activity: fmt.Sprintf("rank %d %s", c.Rank, x.activity())}
	for seat, known := range x.heardOf() {
		if rank := s.placeOf(s.members, x.seats[seat]); known {
			r.Come = append(r.Come, rank)
		} else {
			r.Missing = append(r.Missing, rank)
		}
	}
	return r
}

func (x *exchange) activity() string {
	s, c := x.series.scope, x.call
	switch {
	case x.phase == gathering || x.phase == moving:
		return "moves data"
	case x.arrivalCheck != nil:
		return "is giving up"
	case c.Quorum > 0 && c.Rank == c.Root:
		return "awaits the quorum"
	case c.Quorum > 0:
		return "awaits the root's verdict"
	}
	peer := s.placeOf(s.members, x.seats[x.awaitedSeat()])
	if x.phase == voting {
		return fmt.Sprintf("awaits the vote of rank %d", peer)
	}
	return fmt.Sprintf("awaits rank %d", peer)
}

func (x *exchange) awaitedSeat() int {
	if !x.layout.flat {
		return stepAt(x.seat, len(x.seats), x.step).peer
	}
	for seat, rank := range x.seats {
		if seat != x.seat && !slices.ContainsFunc(x.heard, func(m *Message) bool { return m.From == rank }) {
			return seat
		}
	}
	return x.seat
}

// heardOf reports, by seat, who is known to have come.
func (x *exchange) heardOf() []bool {
	s, n := x.series.scope, len(x.seats)
	known := make([]bool, n)
	mark := func(first, count int) {
		for seat := first; seat < min(first+count, n); seat++ {
			known[seat] = true
		}
	}
	markStep := func(i int) {
		switch st := stepAt(x.seat, n, i); {
		case x.layout.flat:
			mark(0, n)
		case !st.receive:
		case st.whole:
			mark(0, n)
		default: // the peer speaks for its block of the tree
			mark(st.peer>>i<<i, 1<<i)
		}
	}
	if mark(x.seat, 1); x.phase != describing && x.call.Quorum == 0 {
		mark(0, n)
	}
	for i := range x.step {
		markStep(i)
	}
	for _, m := range x.heard {
		if m.kind == stepMessage && !x.layout.flat && m.step >= 0 && m.step < stepCount(n) {
			markStep(m.step)
		} else if seat := s.placeOf(x.seats, m.From); seat >= 0 {
			mark(seat, 1)
		}
	}
	return known
}

func (s *scope) name() string {
	switch s.id.kind {
	case openScope:
		if len(s.members) < s.size {
			return round.OpenedName(s.id.origin, s.members)
		}
		return round.OpenedName(s.id.origin, nil)
	case splitScope:
		return fmt.Sprint("the subgroup of ranks ", s.members)
	}
	return s.id.String()
}

func (id scopeID) String() string {
	switch id.kind {
	case rootScope:
		return ""
	case runScope:
		return fmt.Sprint("run ", id.serial)
	case streamScope:
		return fmt.Sprint("stream ", id.serial)
	}
	return fmt.Sprintf("scope %d of rank %d", id.serial, id.origin)
}

// String is for transcripts.
func (m *Message) String() string {
	var b strings.Builder
	add := func(wanted bool, format string, args ...any) {
		if wanted {
			fmt.Fprintf(&b, format, args...)
		}
	}
	add(true, "%d>%d %s", m.From, m.To, messageKinds[m.kind].name)
	add(m.kind == stepMessage, " %d", m.step)
	add(m.kind.has(aboutRound), " of round %d", m.number)
	add(m.series.Key != "", " %q", m.series.Key)
	add(m.series == resyncSeries, " of the resyncs")
	add(m.scope.kind != rootScope, " in %v", m.scope)
	add(m.epoch > 0, ", epoch %d", m.epoch)
	add(m.flag, ", yes")
	add(m.ranks != nil, ", ranks %v", m.ranks)
	add(len(m.counts) > 0, ", %d counts", len(m.counts))
	add(len(m.payload) > 0, ", %d bytes", len(m.payload))
	add(m.cause != nil, ": %v", m.cause)
	return b.String()
}
