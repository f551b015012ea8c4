package round

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// Snapshot lists the undecided rounds, and the calls that wait outside them.
func (t *Table) Snapshot() snapshot.Group {
	t.seatHeld()
	g := snapshot.Group{Scopes: t.counted.Len() + t.abandoned.Len()}
	for _, r := range t.open {
		open := snapshot.Round{Scope: r.series.scope.name(), Key: r.series.id.Key, Collective: r.desc.String(), Missing: r.missing()}
		for _, c := range r.calls {
			if c != nil {
				open.Come = append(open.Come, c.Rank)
			}
		}
		g.Rounds = append(g.Rounds, open)
	}
	for _, c := range t.accepts {
		g.Rounds = append(g.Rounds, Accepting(c.Scope.(*Scope).name(), c))
	}
	return g
}

// Accepting describes an Accept, or a receive from any rank, that waits.
func Accepting(scope string, c *Call) snapshot.Round {
	if c.From == AnySender {
		return snapshot.Round{Scope: scope, Key: c.Key, Collective: "receive from any rank", Come: []int{c.Rank}}
	}
	return snapshot.Round{Scope: scope, Collective: Accept.String(), Come: []int{c.Rank}, Missing: []int{c.From}}
}

func (s *Scope) name() string {
	switch {
	case s.members != nil && s.opened == nil:
		return fmt.Sprint("the subgroup of ranks ", s.members)
	case s.opened == nil:
		return ""
	case s.opened.first.Kind == Run:
		return "a run"
	}
	return OpenedName(s.opened.first.Rank, s.members)
}

// OpenedName describes the scope of an Open. among is nil if it is for all ranks.
func OpenedName(opener int, among []int) string {
	if among != nil {
		return fmt.Sprintf("a scope that rank %d opened among ranks %v", opener, among)
	}
	return fmt.Sprintf("a scope that rank %d opened", opener)
}
