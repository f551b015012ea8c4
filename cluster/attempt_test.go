package cluster_test

import (
	"context"
	"testing"

	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
)

// A handler of SIGTERM may cancel, and then close or exit without waiting for Elastic.
func TestElasticGoesOnWithoutACancelledProcessThatGoesBeforeItsWorkEnds(t *testing.T) {
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil))
	heard, size := make(chan struct{}), 0
	failures := clustertest.Each(2, func(i int) error {
		nodes[i].SetExitGrace(clustertest.Patience)
		ctx, cancel := context.WithCancel(clustertest.Context(t))
		defer cancel()
		return nodes[i].Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
			if i == 1 {
				cancel()
				defer nodes[i].Close()
				defer func() { <-heard }()
			} else if size = r.Size(); size == 2 {
				defer close(heard)
			}
			return clustertest.CheckSum(ctx, r)
		})
	})
	if failures[0] != nil || size != 1 {
		t.Errorf("got %q, after a generation of the size %d", failures, size)
	}
}
