package cluster_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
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

// cancelOneAsItBegins calls f on two ranks. One gives its first round up before the other's message
// has come, while its own is on its way. So that round can succeed on the other alone.
func cancelOneAsItBegins(t *testing.T, f func(context.Context, *collectives.Rank) error) (failures []error) {
	nodes := joinOver(t, slowlink.Link{Delay: 20 * time.Millisecond}, func(c *cluster.Config) { c.SetArrivalCheck(time.Nanosecond) })
	ctx := clustertest.Context(t)
	clustertest.All(t, 2, func(i int) error { return clustertest.CheckSum(ctx, nodes[i].Rank()) })
	cancelled, cancel := context.WithCancel(ctx)
	pending := []*collectives.Pending{collectives.Start(ctx, nodes[0].Rank(), f), collectives.Start(cancelled, nodes[1].Rank(), f)}
	cancel()
	for _, p := range pending {
		failures = append(failures, p.Wait(ctx))
	}
	clustertest.All(t, 2, func(i int) error { return f(ctx, nodes[i].Rank()) })
	return failures
}

func TestSharingAStateEndsOnAllRanksIfOneIsCancelled(t *testing.T) {
	t.Parallel()
	for _, err := range cancelOneAsItBegins(t, func(ctx context.Context, r *collectives.Rank) error {
		_, err := checkpoint.Share(ctx, r, &checkpoint.Checkpoint{Step: 1})
		return err
	}) {
		if err != nil { // or the cancel came too late
			wantError(t, err, context.Canceled)
		}
	}
}

func TestAnAtomicSplitMakesItsSubgroupOnAllRanksOrNone(t *testing.T) {
	t.Parallel()
	failures := cancelOneAsItBegins(t, func(ctx context.Context, r *collectives.Rank) error {
		_, err := collectives.Split(ctx, r, 0, 0, collectives.Atomic())
		return err
	})
	if (failures[0] == nil) != (failures[1] == nil) {
		t.Errorf("got %q", failures)
	}
}
