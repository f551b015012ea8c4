package procs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/stress/internal/play"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

const (
	// briefLimit is a deadline that a short freeze often outlasts.
	briefLimit = 10 * time.Millisecond
	// burstRounds is how many rounds of all ranks take the place of one play.
	burstRounds = 10
	// leftOut is the process that has a subgroup to itself.
	leftOut = 1
)

// bursts returns what a child does in place of a play, if it is briefed for large rounds.
//
// Each round of all ranks is followed by one in a subgroup that leaves a process out. If
// that one is frozen, the others go on to the subgroup's round, and want the memory
// that it was reading.
func (c *child) bursts(node *cluster.Node, shared *trial.Dice) func() (report, error) {
	seed, colour, first := shared.Uint64(), 0, node.Rank().ID()
	if c.Config.Rank == leftOut {
		colour = 1
	}
	bursts := make([]struct{ whole, part *play.Burst }, c.Config.Local)
	return func() (report, error) {
		limit, late := trial.Pick(shared, 0, briefLimit, briefLimit), make([]int, len(bursts))
		err := node.Run(context.Background(), func(ctx context.Context, r *collectives.Rank) error {
			part, err := collectives.Split(ctx, r, colour, 0)
			if err != nil {
				return asLoss(err)
			}
			b := &bursts[r.ID()-first]
			if b.whole == nil {
				b.whole, b.part = play.NewBurst(trial.NewDice(seed), r), play.NewBurst(trial.NewDice(seed+1), part)
			}
			var partErr error
			for i := 0; i < burstRounds && partErr == nil; i++ {
				if err := b.whole.Next(ctx, r, limit); limit > 0 && errors.Is(err, context.DeadlineExceeded) {
					late[r.ID()-first]++
				} else if err != nil {
					return asLoss(err)
				}
				partErr = b.part.Next(ctx, part, 0)
			}
			if partErr != nil && !errors.Is(partErr, troupe.ErrUnavailable) {
				return partErr
			}
			// The barrier tells of a loss first, since the subgroup numbers the ranks its own way.
			return cmp.Or(collectives.Barrier(ctx, r, collectives.Key("end")), asLoss(partErr))
		})
		return report{Rounds: 2*burstRounds - late[0], Faults: late[0]}, err
	}
}

// sharesMemory reports whether the engine has links, and all are in shared memory.
func (c *child) sharesMemory() bool {
	var links []snapshot.Link
	for _, group := range trial.Snapshot(c.engine).Groups {
		links = append(links, group.Links...)
	}
	return len(links) > 0 && !slices.ContainsFunc(links, func(l snapshot.Link) bool { return l.Transport != "shared memory" })
}
