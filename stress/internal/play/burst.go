package play

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// largeKinds have their data read straight from shared memory.
var largeKinds = []round.Kind{round.AllReduce, round.AllReduce, round.ReduceScatter, round.Broadcast, round.AllGatherInto, round.AllGather}

// A Burst is one rank's part in a few rounds, which it makes in turn, again and
// again. Their inputs and answers are worked out only once. So the rank spends most of
// its time inside calls, and a kill, a freeze or a cancel is likely to find it there.
type Burst struct {
	rounds []*repeatedRound
	next   int
}

type repeatedRound struct {
	*model.Round
	buffers model.Buffers
	before  []float32   // what Dst holds before a call
	want    [][]float32 // Dst and the parts, once the model has checked them
}

// NewBurst draws rounds of more than 4 KiB and up to 4 MiB. All ranks need the same dice.
func NewBurst(d *trial.Dice, r *collectives.Rank) *Burst {
	var rounds []*model.Round
	for range 5 { // all different, so that bytes left over from one are wrong in the next
		least := 1 << d.Between(10, 19)
		rounds = append(rounds, model.Draw(d, trial.Pick(d, largeKinds...), r.Size(), d.Between(least+1, 2*least)))
	}
	return BurstOf(r, rounds...)
}

// BurstOf returns r's part in these rounds.
func BurstOf(r *collectives.Rank, rounds ...*model.Round) *Burst {
	b := new(Burst)
	for _, drawn := range rounds {
		buffers := drawn.Buffers(r.ID())
		b.rounds = append(b.rounds, &repeatedRound{Round: drawn, buffers: buffers, before: slices.Clone(buffers.Dst)})
	}
	return b
}

// Next makes the next round. If limit is not 0, the call gives up after that long, and
// so may leave a frozen peer in the middle of the round.
func (b *Burst) Next(ctx context.Context, r *collectives.Rank, limit time.Duration) error {
	b.next++
	return b.rounds[b.next%len(b.rounds)].perform(ctx, r, limit)
}

func (rr *repeatedRound) perform(ctx context.Context, r *collectives.Rank, limit time.Duration) error {
	if !model.Same(rr.buffers.Dst, rr.before) {
		return fmt.Errorf("%v: dst of rank %d was written after its call had returned", rr, r.ID())
	}
	defer copy(rr.buffers.Dst, rr.before)
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	result, err := rr.Call(ctx, r, rr.buffers, collectives.Key("burst"))
	got := append([][]float32{rr.buffers.Dst}, result.Parts...)
	if err != nil || slices.EqualFunc(got, rr.want, model.Same) {
		return err
	}
	if err := rr.Check(r.ID(), rr.buffers, result); err != nil {
		return err
	}
	got[0] = slices.Clone(got[0])
	rr.want = got
	return nil
}
