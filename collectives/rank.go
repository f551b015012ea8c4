package collectives

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A Rank is one member of a group, a subgroup or a scope. It is safe for
// concurrent use, by calls whose keys differ.
type Rank struct {
	_ [0]func() // not comparable, so that any field can be added

	group    *Group
	scope    any // the machine's handle
	id, size int
	members  []int // across processes, each rank's number in the group; nil if the same
	cache    *callCache
	starter  *starter // set on the copy that Start hands to its function
	problem  error    // why no call can be made
}

// ID returns the rank's number, from 0 to Size()-1.
func (r *Rank) ID() int {
	if r == nil {
		return round.Nobody
	}
	return r.id
}

// Size returns how many ranks take part in a round.
func (r *Rank) Size() int {
	if r == nil {
		return 0
	}
	return r.size
}

// Leave says that r makes no more calls, here or in the subgroups and scopes
// made from it. Open and later rounds that need it fail at once, with cause if
// that is not nil. Run does this for a rank whose function has ended.
func (r *Rank) Leave(cause error) {
	if r.check() == nil {
		r.group.ref.Send(&leaveMessage{scope: r.scope, rank: r.id, cause: cause})
	}
}

func (r *Rank) check() error {
	switch {
	case r != nil && r.group != nil:
		return nil
	case r != nil && r.problem != nil:
		return r.problem
	}
	return errNoRank
}

// checkPeer checks the rank that an argument, such as the root, names.
func checkPeer(role string, peer, size int) error {
	if peer < 0 || peer >= size {
		return errs.Invalid("the %s is %d, but the ranks are 0 to %d", role, peer, size-1)
	}
	return nil
}

// admitted returns who r is in the scope or subgroup that it has entered.
func (r *Rank) admitted(a *round.Admission) *Rank {
	return &Rank{group: r.group, scope: a.NewScope, id: a.NewRank, size: a.NewSize, members: a.Members, cache: r.cache}
}
