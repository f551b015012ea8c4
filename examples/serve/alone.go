package main

import (
	"context"

	"github.com/troupe-engine/troupe/collectives"
)

// runAlone has the front, as rank 0 of a group, and every shard in one process.
func (p *process) runAlone(stopping context.Context) error {
	group, err := p.eng.NewGroup(1 + p.shards)
	if err != nil {
		return err
	}
	shards, seats := make([]*shard, p.shards), make([]seat, p.shards)
	for i := range shards {
		if shards[i], err = p.newShard(i+1, i); err != nil {
			return err
		}
		if err := shards[i].load(stopping, p.shards); err != nil {
			return err
		}
		seats[i] = seat{shard: i + 1, rank: i + 1}
	}
	return group.Run(context.Background(), func(ctx context.Context, r *collectives.Rank) error {
		if r.ID() > 0 {
			return shards[r.ID()-1].serve(ctx, r, 0)
		}
		return p.serveFront(ctx, stopping, func(use func(roster)) error {
			use(roster{r, seats})
			return nil
		})
	})
}
