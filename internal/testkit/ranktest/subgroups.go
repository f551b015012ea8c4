package ranktest

import (
	"context"
	"errors"

	"github.com/troupe-engine/troupe/collectives"
)

var subgroups = topic{name: "subgroups", everywhere: []func(*fixture){
	splitNumbersByOrderThenRank, aSubgroupFailsAlone, aGridHasRowsAndColumns, leavingReachesSubgroups, aSubgroupHasScopes,
}}

// split returns each rank's place in its subgroup.
func (w world) split(colours, orders []int) []*rank {
	w.f.Helper()
	subs := make([]*rank, len(w.Ranks))
	w.all(func(ctx context.Context, r *rank) (err error) {
		subs[r.ID()], err = collectives.Split(ctx, r, colours[r.ID()], orders[r.ID()])
		return err
	})
	return subs
}

func splitNumbersByOrderThenRank(f *fixture) {
	subs := f.world(6).split([]int{7, 0, 7, -1, 7, 7}, []int{5, 0, -2, 0, 5, 1})
	f.equal(subs[3], (*rank)(nil))
	f.equal(convert(subs, (*rank).ID), []int{2, 0, 0, -1, 3, 1})
	f.equal(convert(subs, (*rank).Size), []int{4, 1, 4, 0, 4, 4})
	for _, c := range everyCollective {
		f.among([]*rank{subs[2], subs[5], subs[0], subs[4]}).all(c.with())
		f.among(subs[1:2]).all(c.with())
	}
	sent := collectives.Start(f.ctx, subs[5], sends(7, 2))
	f.ok(receives(7, 1)(f.ctx, subs[0]), f.wait(sent))
}

func aSubgroupFailsAlone(f *fixture) {
	w := f.world(4)
	subs := w.split([]int{0, 0, 1, 1}, make([]int, 4))
	low, high := f.among(subs[:2]), f.among(subs[2:])
	inParent, inLow := w.start(f.ctx, 2, sum), low.start(f.ctx, 0, sum)

	// Errors use the subgroup's numbers.
	err := high.expires(0, sum)
	f.equal(f.blames(err, 0).Missing, []int{1})
	f.fails(sum(f.ctx, high.Ranks[1]), context.DeadlineExceeded)

	high.works()
	f.ok(sum(f.ctx, low.Ranks[1]), f.wait(inLow))
	f.ok(append(f.on([]*rank{w.Ranks[0], w.Ranks[1], w.Ranks[3]}, sum), f.wait(inParent))...)
}

func aGridHasRowsAndColumns(f *fixture) {
	f.ok(f.world(6).Run(f.ctx, func(ctx context.Context, r *rank) error {
		i, j := r.ID()/3, r.ID()%3
		row, rowErr := collectives.Split(ctx, r, i, 0)
		column, columnErr := collectives.Split(ctx, r, j, 0)
		ends, endsErr := collectives.Split(ctx, row, j%2, 0)
		return errors.Join(rowErr, columnErr, endsErr,
			sumTo(ctx, row, r.ID(), 9*i+3), sumTo(ctx, column, r.ID(), 2*j+3),
			sumTo(ctx, ends, r.ID(), []int{6*i + 2, 3*i + 1}[j%2]))
	}))
}

func leavingReachesSubgroups(f *fixture) {
	w := f.ownWorld(4)
	subs := w.split([]int{0, 0, 1, 1}, make([]int, 4))
	low, high := f.among(subs[:2]), f.among(subs[2:])
	idle := high.split([]int{0, 0}, []int{1, 0})

	// Leaving a subgroup does not reach upwards.
	low.Ranks[0].Leave(errCause)
	f.hasCause(sum(f.ctx, low.Ranks[1]))
	w.works()

	waiting := high.start(f.ctx, 0, sum)
	w.Ranks[3].Leave(errCause)
	f.hasCause(f.blames(f.wait(waiting), 1))
	f.hasCause(f.blames(sum(f.ctx, idle[0]), 0))
}

func aSubgroupHasScopes(f *fixture) {
	subs := f.world(4).split([]int{0, 1, 0, 1}, []int{0, 0, -1, 0})
	even, odd := f.among([]*rank{subs[2], subs[0]}), f.among([]*rank{subs[1], subs[3]})
	evenSides, oddSides := even.open(f.ctx, 0, []byte("even")), odd.open(f.ctx, 0, []byte("odd"))
	f.equal(string(evenSides[1].Payload())+" "+string(oddSides[1].Payload()), "even odd")
	f.inside(evenSides).works()
	f.inside(oddSides).works()
}
