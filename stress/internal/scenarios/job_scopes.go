package scenarios

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func jobScopes(t *trial.Trial) {
	j := newJob(t)
	j.addAnyLayout()
	j.start()
	d := t.Fork()
	requested := t.Go(func() { requests(t, d, j.ranks(), true) })
	for range 4 {
		j.runWithSubgroups(t.OneIn(2))
	}
	requested()
	j.finish(1024)
}

// runWithSubgroups has each half of the ranks make rounds, and then all meet. If one
// fails instead, every process must get its error.
func (j *job) runWithSubgroups(failing bool) {
	n := len(j.ranks())
	halves := []*model.Round{
		model.Draw(j.Dice, round.AllReduce, (n+1)/2, model.Length(j.Dice)), model.Draw(j.Dice, round.AllGather, n/2, model.Length(j.Dice)),
	}
	dice, culprit, at := forks(j.Dice, n), j.IntN(n), j.IntN(3)
	var fault error
	if failing {
		fault = j.Fault()
	}
	j.each(func(p *process, _ *trial.Dice) {
		err := p.node.Run(j.Context(), func(ctx context.Context, r *collectives.Rank) error {
			half, err := collectives.Split(ctx, r, r.ID()%2, 0)
			for i := 0; i < 3 && err == nil; i++ {
				if dice[r.ID()].Dawdle(); failing && r.ID() == culprit && i == at {
					return fault
				}
				err = checkedCall(ctx, halves[r.ID()%2], half)
			}
			if err != nil {
				return err
			}
			return collectives.Barrier(ctx, r)
		})
		causedAnywhere(j.Trial, err, fmt.Sprint("the Run of process ", p.config.Rank), fault)
	})
}
