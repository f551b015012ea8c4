package collectives

import (
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// NewScope returns the ranks of a new scope of size ranks, which is at most the size of g.
// g lies in one process. The scope needs no closing.
func (inner) NewScope(g *Group, size int) []*Rank {
	scope, ranks := round.NewScope(size), make([]*Rank, size)
	for i := range ranks {
		ranks[i] = &Rank{group: g, scope: scope, id: i, size: size, cache: g.ranks[i].cache}
	}
	return ranks
}

// Enter is NewScope for one rank of a group that spans processes: members[place], which
// is in this one. It sends no message, since each member is told the serial by other means.
// Every member must enter the scope and Leave it.
func (inner) Enter(g *Group, serial uint64, members []int, place int) *Rank {
	outer := g.Rank(members[place])
	r := &Rank{id: place, size: len(members), problem: outer.problem}
	if r.problem != nil {
		return r
	}
	r.problem = errGroupClosed
	g.ref.Send(networkMessage(func() {
		r.group, r.scope, r.cache = g, g.network.Enter(serial, members, outer.id), outer.cache
	}))
	g.flush()
	return r
}

// Refusing returns a rank whose calls all fail with problem.
func (inner) Refusing(id, size int, problem error) *Rank {
	return &Rank{id: id, size: size, problem: problem}
}
