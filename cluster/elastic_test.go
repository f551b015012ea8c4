package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
)

func TestElasticGoesOnWithoutTheLostAndWithNewcomers(t *testing.T) {
	ctx := clustertest.Context(t)
	configs := clustertest.Configs(t, 3, func(c *cluster.Config) { c.Local = 1 + c.Rank/2 })
	nodes := clustertest.Join(t, configs)
	nodes[1].Close()
	shrunk := make(chan struct{})
	sizes := make([][]int, len(nodes))
	clustertest.All(t, len(nodes), func(i int) (err error) {
		n := nodes[i]
		if i == 1 {
			<-shrunk
			if n, err = cluster.Join(ctx, clustertest.Engine(t), configs[i]); err != nil {
				return err
			}
		}
		defer n.Close()
		return n.Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
			size := r.Size()
			if sizes[i] = append(sizes[i], size); i == 0 && size == 3 {
				close(shrunk)
			}
			err := n.Run(ctx, clustertest.CheckSum)
			for size == 3 && err == nil {
				err = n.CheckNewcomers(ctx)
			}
			return err
		})
	})
	if got := fmt.Sprint(sizes); got != "[[4 3 4] [4] [4 3 4]]" {
		t.Errorf("the processes worked in generations of the sizes %s", got)
	}
}

func TestElasticKeepsAFinishedProcessForTheOthers(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil))
	var calls [2]int
	clustertest.All(t, 2, func(i int) error {
		defer nodes[i].Close()
		return nodes[i].Elastic(ctx, func(context.Context, *collectives.Rank) error {
			if calls[i]++; i == 1 && calls[i] == 1 {
				return collectives.ErrPeerLost
			}
			return nil
		})
	})
	if calls != [2]int{2, 2} {
		t.Errorf("the work was called %v times", calls)
	}
}

func TestCheckingForNewcomersCostsNoMoreConnectionsThanAnAllReduce(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 4, func(c *cluster.Config) { c.Transport = cluster.TransportTCP }))
	clustertest.All(t, len(nodes), func(i int) error {
		return nodes[i].Elastic(ctx, func(ctx context.Context, _ *collectives.Rank) (err error) {
			for step := 0; step < 200 && err == nil; step++ {
				err = nodes[i].CheckNewcomers(ctx)
			}
			if got := nodes[i].Connections(); got != 2 {
				t.Errorf("process %d has %d connections", i, got)
			}
			return err
		})
	})
}

func TestElasticEndsOnWhatRegroupingCannotMend(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil))
	failing := func(err error) func(context.Context, *collectives.Rank) error {
		return func(context.Context, *collectives.Rank) error { return err }
	}
	own := errors.New("its own mistake")
	wantError(t, nodes[0].Elastic(ctx, failing(own)), own)
	wantError(t, nodes[0].Elastic(ctx, nil), troupe.ErrInvalidArgument)
	for _, err := range clustertest.Each(2, func(i int) error { return nodes[i].Elastic(ctx, failing(collectives.ErrPeerLost)) }) {
		wantError(t, err, collectives.ErrPeerLost, "10 generations")
	}
	nodes[0].Close()
	wantError(t, nodes[1].Elastic(ctx, clustertest.CheckSum), collectives.ErrPeerLost, "regroup")
}

func TestElasticGoesOnWhileTheWorkAdvances(t *testing.T) {
	n := clustertest.Join(t, clustertest.Configs(t, 1, nil))[0]
	const generations = 12
	err := n.Elastic(clustertest.Context(t), func(ctx context.Context, _ *collectives.Rank) error {
		if err := n.CheckNewcomers(ctx); err != nil || n.Membership().Generation == generations {
			return err
		}
		return collectives.ErrPeerLost
	})
	if got := n.Membership().Generation; err != nil || got != generations {
		t.Errorf("it ended in generation %d with the error %v", got, err)
	}
}
