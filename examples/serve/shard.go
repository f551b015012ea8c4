package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

// A shard answers the front from its index.
type shard struct {
	*process
	number int // from 1
	device string
	index  *index
	slots  chan struct{}
}

// newShard makes the nth shard of this process. CPU:0 is in none, so a stalled shard holds
// up no op that goes there by default.
func (p *process) newShard(number, nth int) (*shard, error) {
	cpus := make([]string, p.replicas)
	for i := range cpus {
		cpus[i] = fmt.Sprint("CPU:", 1+nth*p.replicas+i)
	}
	device, err := p.eng.Parallel(cpus...)
	// A search may outlast its request for a moment, so there are more slots than the front has.
	return &shard{process: p, number: number, device: device, slots: make(chan struct{}, 2*p.inFlight)}, err
}

// load gives s its share of the vectors of a service that began with so many shards.
func (s *shard) load(ctx context.Context, firstShards int) (err error) {
	if s.index == nil || s.index.firstShards != firstShards {
		s.index, err = newIndex(ctx, s.eng, s.device, s.settings, s.number, firstShards)
	}
	return err
}

// serve takes part in every scope that the front opens, until ctx ends or the front leaves.
// It does not wait for the searches, which may be stuck.
func (s *shard) serve(ctx context.Context, r *collectives.Rank, front int) error {
	for x := s.index; ; {
		scope, err := collectives.Accept(ctx, r, front)
		if errors.Is(err, troupe.ErrFailedPrecondition) {
			return nil
		} else if err != nil {
			return err
		}
		// An error here only leaves this shard out of one answer, and spares the front the wait.
		select {
		case s.slots <- struct{}{}:
			go func() {
				defer func() { <-s.slots }()
				scope.Leave(contribute(scope, x))
			}()
		default:
			scope.Leave(fmt.Errorf("shard %d has %d searches running already", s.number, cap(s.slots)))
		}
	}
}

// An order is the payload of a request's scope.
type order struct {
	query
	Quorum int `json:"quorum"` // of ranks, which all must agree on
}

// searchIndex is a variable so that the drill can make it hang.
var searchIndex = (*index).search

func contribute(scope *collectives.Scope, x *index) error {
	ctx := scope.Context() // which has the request's deadline and cancel
	var o order
	if err := json.Unmarshal(scope.Payload(), &o); err != nil {
		return err
	}
	pairs, err := searchIndex(x, ctx, &o.query)
	if err != nil {
		return err
	}
	_, err = collectives.Gather(ctx, scope.Rank(), pairs, scope.Opener(), collectives.Key("search"), collectives.Quorum(o.Quorum, 0, nil))
	return err
}
