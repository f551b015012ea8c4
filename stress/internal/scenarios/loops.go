package scenarios

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func groupLoops(t *trial.Trial) {
	t.Replicas = max(t.Replicas, 2)
	loops(t, ranksOf(newStage(t).group()))
}

func ranksOf(g *collectives.Group) (ranks []*collectives.Rank) {
	for i := range g.Size() {
		ranks = append(ranks, g.Rank(i))
	}
	return ranks
}

// loops repeats one call under one context, as a program does, so that the engine takes its short
// cuts. Then a rank stays away, and nothing but a cancel can end the others' calls.
func loops(t *trial.Trial, ranks []*collectives.Rank) {
	for range 3 {
		n, fault := len(ranks), t.Fault()
		m := model.Draw(t.Dice, trial.Pick(t.Dice, round.AllReduce, round.AllReduce, round.Broadcast, round.Barrier), n, trial.Pick(t.Dice, 1, 1, 300, 5000))
		repeats, absent, slow := trial.Pick(t.Dice, 0, 3, 25, 25), t.IntN(n), t.OneIn(2)
		canceller, all := (absent+t.Between(1, n-1))%n, t.OneIn(2)
		ctx, cancel := context.WithCancelCause(t.Context())
		var looping, waiting sync.WaitGroup
		looping.Add(n)
		waiting.Add(n - 1)
		t.Each(n, func(rank int, d *trial.Dice) {
			own := t.Context()
			if rank == canceller || all && rank != absent {
				own = ctx
			}
			for range repeats {
				if slow && rank == absent {
					time.Sleep(60 * time.Microsecond) // for longer than the others poll
				}
				t.OK(checkedCall(own, m, ranks[rank]), "a round of a loop")
			}
			if looping.Done(); rank == absent {
				looping.Wait()
				d.Linger()
				cancel(fault)
				waiting.Wait()
			} else {
				defer waiting.Done()
			}
			causedAnywhere(t, checkedCall(own, m, ranks[rank]), fmt.Sprintf("%v, at rank %d after %d like it", m, rank, repeats), fault)
		})
	}
}
