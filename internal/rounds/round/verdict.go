package round

import (
	"cmp"
	"slices"
)

// decideIfPossible decides r if it can be decided. last is the call that prompted it.
func (t *Table) decideIfPossible(r *round, last *Call) {
	switch culprit := r.fatalDeparture(); {
	case culprit != nil && r.desc.Quorum > 0:
		t.fail(r, QuorumCulprit(r.desc.Root, culprit.rank, r.missing(), culprit.cause), culprit.cause)
	case culprit != nil:
		t.fail(r, culprit.rank, culprit.cause)
	case r.awaited == 0, r.cutOff && r.waiting >= r.desc.Quorum:
		t.commit(r, last)
	}
}

// fatalDeparture returns the departure after which r cannot succeed, if any.
func (r *round) fatalDeparture() *departure {
	if len(r.dropped) == 0 || !r.described && r.awaited > 0 {
		return nil // until somebody describes it, it may be a quorum round
	}
	if r.desc.Quorum == 0 {
		return &r.dropped[0]
	}
	spare := len(r.calls) - r.desc.Quorum
	for i := range r.dropped {
		if d := &r.dropped[i]; d.rank == r.desc.Root || i == spare {
			return d
		}
	}
	return nil
}

// decide closes r and takes out its calls. The slice is valid until the next decide.
func (t *Table) decide(r *round) []*Call {
	r.decided, r.dropped = true, nil
	last := len(t.open) - 1
	t.open[r.openIndex], t.open[last].openIndex = t.open[last], r.openIndex
	t.open[last] = nil
	t.open = t.open[:last]

	t.committing = t.committing[:0]
	for _, c := range r.calls {
		if c != nil {
			t.unseatCall(r, c)
			t.committing = append(t.committing, c)
		}
	}
	return t.committing
}

func (t *Table) fail(r *round, rank int, cause error) {
	r.failure = &Failure{Kind: r.desc.Kind, Rank: rank, Missing: r.missing(), Cause: cause}
	calls := t.decide(r)
	for _, c := range calls {
		t.effects.Finish(c, r.failure)
	}
	clear(calls)
}

func (t *Table) commit(r *round, last *Call) {
	if r.desc.Kind.Partitioned() {
		part := func(rank int) (int, int) { return r.calls[rank].Part, r.calls[rank].At }
		if rank, err := CheckPartition(r.desc.Len, len(r.calls), part); err != nil {
			t.fail(r, rank, err)
			return
		}
	}
	if r.desc.Kind == Transfer {
		sender := r.calls[SenderSeat]
		if err := CheckRoom(sender, len(sender.Src), r.calls[ReceiverSeat].At); err != nil {
			t.fail(r, Nobody, err)
			return
		}
	}
	if r.desc.Kind == Resync {
		t.realign(r.series.scope)
	}
	calls := t.decide(r)
	if r.desc.Kind == Split {
		split(r.series.scope, calls)
	}
	if r.desc.Quorum > 0 {
		ranks := make([]int, len(calls))
		for i, c := range calls {
			ranks[i] = c.Rank
		}
		for _, c := range calls {
			c.Contributors = ranks
		}
	}
	t.effects.Commit(calls, last)
	clear(calls)
}

// CheckPartition checks that the parts of n ranks add up to whole, and that each
// one in place is in its place. part gives a rank's Part and At.
func CheckPartition(whole, n int, part func(rank int) (length, at int)) (culprit int, err error) {
	sum, culprit := 0, Nobody
	for rank := range n {
		length, at := part(rank)
		if err == nil && at != Apart && at != sum {
			culprit, err = rank, Misplaced(at, sum)
		}
		sum += length
	}
	if sum == whole {
		return culprit, err
	}
	lengths := make([]int, n)
	for rank := range lengths {
		lengths[rank], _ = part(rank)
	}
	return Nobody, BadPartition(lengths, whole)
}

// split admits each call of a Split to the subgroup of its colour.
func split(parent *Scope, calls []*Call) {
	colours, orders := make([]int, len(calls)), make([]int, len(calls))
	for i, c := range calls {
		colours[i], orders[i] = c.Part, c.At
	}
	for _, c := range calls {
		if c.Part < 0 || c.NewScope != nil {
			continue
		}
		members := Subgroup(colours, orders, c.Part)
		sub := parent.child(len(members), members)
		for i, rank := range members {
			calls[rank].Admission = Admission{NewScope: sub, NewRank: i, NewSize: len(members)}
		}
	}
}

// Subgroup lists the ranks of one colour, by order and then by rank.
func Subgroup(colours, orders []int, colour int) []int {
	var members []int
	for rank, c := range colours {
		if c == colour {
			members = append(members, rank)
		}
	}
	slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(orders[a], orders[b]) })
	return members
}
