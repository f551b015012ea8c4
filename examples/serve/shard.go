package main

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

// serveShard takes part in every scope that the front opens, until the front leaves.
func serveShard(ctx context.Context, eng *troupe.Engine, device string, s settings, r *collectives.Rank) error {
	x, err := newIndex(ctx, eng, device, s, r.ID())
	if err != nil {
		return err
	}
	if err := collectives.Barrier(ctx, r); err != nil {
		return err
	}
	// The front's limit bounds these goroutines, since a search ends with its request.
	var searches sync.WaitGroup
	defer searches.Wait()
	for {
		scope, err := collectives.Accept(ctx, r, frontRank)
		switch {
		case errors.Is(err, troupe.ErrFailedPrecondition) || errors.Is(err, context.Canceled):
			return nil // the front has left, or the time to drain is over
		case err != nil:
			return err
		}
		// An error here only leaves this shard out of one answer.
		searches.Go(func() { scope.Leave(contribute(scope, x, s.quorum)) })
	}
}

func contribute(scope *collectives.Scope, x *index, quorum int) error {
	ctx := scope.Context() // which has the request's deadline and cancel
	var q query
	if err := json.Unmarshal(scope.Payload(), &q); err != nil {
		return err
	}
	pairs, err := x.search(ctx, &q)
	if err != nil {
		return err
	}
	_, err = collectives.Gather(ctx, scope.Rank(), pairs, frontRank, collectives.Key("search"), collectives.Quorum(1+quorum, 0, nil))
	return err
}
