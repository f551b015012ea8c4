package mesh

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/rounds/groups"
)

func (n *network) Place() groups.Place {
	self, ranks := n.cfg.Self, n.cfg.Ranks
	return groups.Place{
		First: n.firsts[self], Local: ranks[self], Size: (*Mesh)(n).size(),
		Process: self, Processes: len(ranks), Fewest: slices.Min(ranks),
	}
}

func (n *network) NewAcross(i int, scope *any) {
	members, serial := make([]int, len(n.cfg.Ranks)), n.streams.Add(1)
	for process := range members {
		members[process] = n.firsts[process] + i
	}
	n.group.Tell(func() { *scope = n.machine.BindAcross(serial, members, members[n.cfg.Self]) })
}

func (n *network) Enter(serial uint64, members []int, rank int) any {
	return n.machine.BindAcross(serial, members, rank)
}
