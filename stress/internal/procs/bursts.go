package procs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/stress/internal/play"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// briefLimit is a deadline that a short freeze often outlasts.
const briefLimit = 25 * time.Millisecond

// bursts returns what a child does in place of a play, if it is briefed for large rounds.
//
// Each rank bursts with all the others, and meanwhile in a subgroup that leaves one
// process out. If that one is frozen, the others give its round up and use the memory
// that it was reading for the subgroup's rounds.
func (c *child) bursts(node *cluster.Node, shared *trial.Dice) func() (report, error) {
	seed, color, first := shared.Uint64(), 0, node.Rank().ID()
	if c.Config.Rank == shared.Between(1, 2) {
		color = 1
	}
	bursts := make([][2]*play.Burst, c.Config.Local)
	return func() (done report, err error) {
		limit := trial.Pick(shared, 0, briefLimit)
		err = node.Run(context.Background(), func(ctx context.Context, r *collectives.Rank) error {
			part, err := collectives.Split(ctx, r, color, 0)
			if err != nil {
				return asLoss(err)
			}
			var both sync.WaitGroup
			var succeeded [2]int
			var failures [2]error
			for i, in := range []*collectives.Rank{r, part} {
				both.Go(func() {
					burst := &bursts[r.ID()-first][i]
					if *burst == nil {
						*burst = play.NewBurst(trial.NewDice(seed+uint64(i)), in)
					}
					succeeded[i], failures[i] = (*burst).Perform(ctx, in, []time.Duration{limit, 0}[i])
				})
			}
			if both.Wait(); r.ID() == first {
				done.Rounds, done.Faults = succeeded[0]+succeeded[1], play.BurstRounds-succeeded[0]
			}
			switch whole, part := failures[0], failures[1]; {
			case part != nil && !errors.Is(part, troupe.ErrUnavailable):
				return part
			case whole != nil:
				return asLoss(whole)
			default: // a loss in the subgroup comes last, since it numbers the ranks its own way
				return cmp.Or(collectives.Barrier(ctx, r, collectives.Key("end")), asLoss(part))
			}
		})
		return done, err
	}
}

// sharesMemory reports whether the engine has links, and all are in shared memory.
func (c *child) sharesMemory() bool {
	var links []snapshot.Link
	for _, group := range must(troupe.Internal(seal.Key{}).Of(c.engine)).Snapshot(c.closing).Groups {
		links = append(links, group.Links...)
	}
	return len(links) > 0 && !slices.ContainsFunc(links, func(l snapshot.Link) bool { return l.Transport != "shared memory" })
}
