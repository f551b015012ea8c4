package cluster_test

import (
	"context"
	"errors"
	"testing"

	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
)

func sumOfOnes(s ops.Dispatcher) ops.Handle {
	return ops.AllReduce(s, ops.Scalar(s, int32(1)), collectives.Sum)
}

func TestAnEngineThatClosesDuringAnOpIsALostPeer(t *testing.T) {
	ctx, processes := clustertest.Context(t), joinWithDevices(t, 1, 1)
	clustertest.All(t, 2, func(i int) error { return clustertest.CheckSum(ctx, processes[i].Rank()) })
	pending := sumOfOnes(processes[1].Stream(ctx))
	if err := processes[1].engine.Close(); err != nil {
		t.Fatal(err)
	}
	wantError(t, pending.Wait(ctx), context.Canceled)
	wantError(t, sumOfOnes(processes[0].Stream(ctx)).Wait(ctx), collectives.ErrPeerLost, "rank 1")
}

// A process that gets SIGTERM usually cancels its context, wherever its work is.
func TestElasticGoesOnWithoutAProcessThatIsCancelledInARound(t *testing.T) {
	nodes := clustertest.Join(t, clustertest.Configs(t, 3, nil))
	var sizes [3]int
	failures := clustertest.Each(3, func(i int) error {
		defer nodes[i].Close()
		nodes[i].SetExitGrace(clustertest.Patience)
		ctx, cancel := context.WithCancel(clustertest.Context(t))
		defer cancel()
		return nodes[i].Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
			if sizes[i] = r.Size(); i == 1 {
				cancel()
			}
			return clustertest.CheckSum(ctx, r)
		})
	})
	if failures[0] != nil || !errors.Is(failures[1], context.Canceled) || failures[2] != nil || sizes != [3]int{2, 3, 2} {
		t.Errorf("got %q, after generations of the sizes %v", failures, sizes)
	}
}
