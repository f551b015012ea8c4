package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
)

var errStopped = fmt.Errorf("the process was told to stop: %w", context.Canceled)

// runInJob is one process of several. Process p holds shard p+1, and process 0 the front too.
func (p *process) runInJob(stopping context.Context, cfg cluster.Config) error {
	cfg.Rolling, cfg.HeartbeatLimit = true, p.heartbeat
	if cfg.Rank == 0 {
		cfg.Local, cfg.MinSize = 2, p.quorum
	}
	s, err := p.newShard(cfg.Rank+1, 0)
	if err != nil {
		return err
	}
	// A shard is asked as soon as it has joined, so it loads first.
	if err := s.load(stopping, p.firstShards); stopping.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	for {
		err := p.takePart(stopping, cfg, s)
		switch {
		case stopping.Err() != nil && (cfg.Rank != 0 || errors.Is(err, context.Canceled)):
			return nil // the front may have closed before this shard had drained
		case cfg.Rank == 0 || !errors.Is(err, collectives.ErrPeerLost):
			return err
		}
		p.logger.Warn("joining again", "error", err) // it was frozen or cut off, or the front has gone
	}
}

// takePart returns when this process has stopped, or is out of the job.
func (p *process) takePart(stopping context.Context, cfg cluster.Config, s *shard) error {
	node, err := join(stopping, p.eng, cfg)
	if err != nil {
		return err
	}
	defer node.Close()
	p.health.set(node.Health)
	// Process 0 has shared the vectors out. Requests may count on s by now, so a signal does not stop this.
	if err := s.load(context.WithoutCancel(stopping), node.Members()[0].Size); err != nil {
		return err
	}
	fmt.Printf("shard %d has joined\n", s.number)

	// Whichever task ends first, ends the others.
	tasks, ctx := errgroup.WithContext(context.Background())
	tasks.Go(func() error {
		return cmp.Or(node.Follow(ctx, func(ctx context.Context, g *cluster.Generation) error {
			ranks := g.Ranks()
			return s.serve(ctx, ranks[len(ranks)-1], g.Members()[0].Rank) // process 0 comes first
		}), errStopped)
	})
	tasks.Go(func() error {
		if cfg.Rank == 0 {
			return cmp.Or(p.serveFront(ctx, stopping, shardsOf(node)), errStopped)
		}
		return cmp.Or(drainAtSignal(ctx, stopping, node), errStopped)
	})
	if cfg.Rank == 0 {
		tasks.Go(func() error {
			for event := range node.Events(ctx) {
				fmt.Println("job:", event)
			}
			return nil
		})
	}
	return tasks.Wait()
}

// joinGrace is a variable so that a test need not depend on time.
var joinGrace = time.Second

// join goes on for a moment after a signal. The front may have let this process in
// already and counted on it, and only a process that has joined can drain.
func join(stopping context.Context, eng *troupe.Engine, cfg cluster.Config) (*cluster.Node, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	defer cancel()
	grace := joinGrace
	defer context.AfterFunc(stopping, func() { time.AfterFunc(grace, cancel) })()
	return cluster.Join(ctx, eng, cfg)
}

// drainAtSignal lets the requests that count on this shard finish. The front asks it no more.
func drainAtSignal(ctx, stopping context.Context, node *cluster.Node) error {
	select {
	case <-ctx.Done():
		return nil
	case <-stopping.Done():
	}
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	return node.Drain(ctx)
}

// shardsOf finds the shards in the newest generation. Of a shard and its replacement,
// it takes the older, until that has drained.
func shardsOf(node *cluster.Node) finder {
	return func(use func(roster)) error {
		return node.Hold(func(g *cluster.Generation) error {
			r := roster{front: g.Rank()}
			for _, m := range g.Members() {
				if m.State == cluster.MemberPresent && !slices.ContainsFunc(r.shards, func(s seat) bool { return s.shard == m.Process+1 }) {
					r.shards = append(r.shards, seat{shard: m.Process + 1, rank: m.Rank + m.Local - 1})
				}
			}
			use(r)
			return nil
		})
	}
}
