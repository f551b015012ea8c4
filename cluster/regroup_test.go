package cluster_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestSurvivorsComeFirstAndAllSeeWhoIsNew(t *testing.T) {
	ctx := clustertest.Context(t)
	configs := clustertest.Configs(t, 3, func(c *cluster.Config) { c.Local = 1 + c.Rank/2 })
	nodes := clustertest.Join(t, configs)
	job, old := nodes[0].Membership().JobID, nodes[0].Rank()
	nodes[1].Close()
	wantError(t, clustertest.CheckSum(ctx, old), collectives.ErrPeerLost, "rank 1")
	survivors := []*cluster.Node{nodes[0], nodes[2]}
	regroup(t, survivors...)
	wantError(t, clustertest.CheckSum(ctx, old), troupe.ErrFailedPrecondition, "generation 1 is over")

	newcomer := startJoin(t, configs[1])
	var steps [2]int
	clustertest.All(t, 2, func(i int) (err error) {
		steps[i], err = clustertest.AwaitNewcomers(ctx, survivors[i])
		return err
	})
	if steps[0] != steps[1] {
		t.Errorf("the processes saw the newcomer at the steps %v", steps)
	}
	ranks := append(survivors[0].Ranks(), survivors[1].Ranks()...)
	clustertest.All(t, 3, func(i int) error { return clustertest.CheckSum(ctx, ranks[i]) })
	regroup(t, survivors...)
	all := append(survivors, joined(t, newcomer))
	for i, n := range all {
		m := n.Membership()
		if m.JobID != job || m.Generation != 3 || m.Survivors != 3 || !slices.Equal(m.Previous, []int{0, 1, 2, -1}) || n.Rank().ID() != []int{0, 1, 3}[i] {
			t.Errorf("process %d has rank %d and %+v", i, n.Rank().ID(), m)
		}
	}
	sum(t, all...)
}

func TestRegroupWaitsForTheMinimumSizeAndCanBeResumed(t *testing.T) {
	configs := clustertest.Configs(t, 2, func(c *cluster.Config) { c.MinSize = 2 })
	nodes := clustertest.Join(t, configs)
	nodes[1].Close()
	wantError(t, clustertest.CheckSum(clustertest.Context(t), nodes[0].Rank()), collectives.ErrPeerLost)

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := nodes[0].Regroup(ctx)
	wantError(t, err, context.DeadlineExceeded, "the size would be 1, and the minimum is 2")

	newcomer := joined(t, startJoin(t, configs[1])) // the request still stands
	regroup(t, nodes[0])
	if g := nodes[0].Membership().Generation; g != 2 {
		t.Errorf("the generation is %d, want 2", g)
	}
	sum(t, nodes[0], newcomer)
}

func TestOneProcessThatRegroupsBringsTheOthersAlong(t *testing.T) {
	testenv.Slow(t)
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 4, nil))
	for range testenv.Size(20, 4) {
		clustertest.All(t, len(nodes), func(i int) error {
			if i != 2 && collectives.Barrier(ctx, nodes[i].Rank()) == nil {
				t.Error("a barrier passed without rank 2")
			}
			r, err := nodes[i].Regroup(ctx)
			if err != nil {
				return err
			}
			return clustertest.CheckSum(ctx, r)
		})
	}
}

func TestASecondRegroupAtOnceIsRefusedAndCloseEndsTheFirst(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 2, nil))
	first := make(chan error, 1)
	go func() {
		_, err := nodes[1].Regroup(ctx)
		first <- err
	}()
	wantError(t, collectives.Barrier(ctx, nodes[0].Rank()), collectives.ErrPeerLost)
	_, err := nodes[1].Regroup(ctx)
	wantError(t, err, troupe.ErrFailedPrecondition, "in progress")
	nodes[1].Close()
	wantError(t, <-first, context.Canceled, "node closed")
	regroup(t, nodes[0])
	sum(t, nodes[0])
}

func TestAfterRankZeroHasClosedTheRestGoOnButCannotRegroup(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 3, nil))
	halves := make([]*collectives.Rank, 3)
	clustertest.All(t, 3, func(i int) (err error) {
		halves[i], err = collectives.Split(ctx, nodes[i].Rank(), min(i, 1), 0)
		return err
	})
	nodes[0].Close()
	clustertest.All(t, 2, func(i int) error { return clustertest.CheckSum(ctx, halves[i+1]) })
	_, err := nodes[1].Regroup(ctx)
	wantError(t, err, collectives.ErrPeerLost, "process 0 at", "has closed")
}

func TestAgreeGivesOneVerdictEvenAsRanksClose(t *testing.T) {
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 3, nil))
	clustertest.All(t, 3, func(i int) error {
		defer nodes[i].Close()
		for step := range 20 {
			verdict, err := collectives.Agree(ctx, nodes[i].Rank(), step%4 != i)
			if err != nil {
				return err
			}
			if verdict != (step%4 == 3) {
				t.Errorf("rank %d got %t at step %d", i, verdict, step)
			}
		}
		return nil
	})
}
