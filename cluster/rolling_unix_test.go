//go:build unix

package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// startService runs process 0 in the test's own process, and each shard in a child.
func startService(t *testing.T, configs []cluster.Config) (front *cluster.Node, shards []*ct.Process) {
	joining := startJoin(t, configs[0])
	shards = ct.StartAll(t, configs[1:])
	ct.Do(ct.Follow, shards...)
	front = joined(t, joining)
	must(t, ct.Ask(ct.Context(t), front, 0))
	return front, shards
}

// The heartbeat limit is an hour, so nothing here waits for the frozen shard to be lost.
func TestRequestsGoOnWhileOneShardIsFrozenAndOthersComeAndGo(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	configs := ct.Configs(t, 5, func(c *cluster.Config) { patient(c); c.Rolling = true })
	front, shards := startService(t, configs)
	served, stop := ct.Load(t, front, 2)
	thaw := shards[0].Freeze()
	served()
	ct.Do(ct.Close, shards[1])
	wantProcesses(t, front, 2, 0, 1, 3, 4)
	served()
	answer(t, joined(t, startJoin(t, configs[2])))
	wantProcesses(t, front, 3, 0, 1, 3, 4, 2)
	served()
	shards[2].Kill()
	wantProcesses(t, front, 4, 0, 1, 4, 2)
	served()
	stop()

	// It catches up, and finds the connection that was made for the newest generation.
	asked := inBackground(t, func(ctx context.Context) error { return ct.Ask(ctx, front, 0) })
	thaw()
	must(t, asked())
	must(t, front.AwaitOneGeneration(ct.Context(t)))
	ct.Do(ct.Drain, shards[0])
}

func TestAShardThatStaysFrozenIsExpelledAndHoldsNothingOpen(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	front, shards := startService(t, ct.Configs(t, 3, func(c *cluster.Config) { impatient(c); c.Rolling = true }))
	served, stop := ct.Load(t, front, 1)
	thaw := shards[0].Freeze()
	if e := nextEvent(t, front, cluster.EventLost, 1); e.Member.Process != 1 {
		t.Errorf("got %v", e)
	}
	served()
	must(t, front.AwaitOneGeneration(ct.Context(t)))
	stop()
	thaw()
	ct.Tell(ct.Followed, shards[0])
	if r := shards[0].Next(); !r.Expelled {
		t.Errorf("its Follow ended with %q", r.Err)
	}
}

// One generation after another would take 0.7 s each.
func TestCloseWaitsOnceForAFrozenPeerOfManyGenerations(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	configs := ct.Configs(t, 2, func(c *cluster.Config) { patient(c); c.Rolling = true })
	front, shards := startService(t, configs)
	shards[0].Freeze()
	for generation := 2; generation <= 8; generation++ {
		answer(t, joined(t, startJoin(t, extra(configs[1], generation))))
		nextEvent(t, front, cluster.EventBegan, generation)
		must(t, ct.Ask(ct.Context(t), front, 1))
	}
	began := time.Now()
	if front.Close(); time.Since(began) > 4*time.Second {
		t.Errorf("Close took %v", time.Since(began))
	}
}

func TestAFrozenShardStopsNoChangeOfMembers(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	configs := ct.Configs(t, 2, func(c *cluster.Config) { patient(c); c.Rolling = true })
	front, shards := startService(t, configs)
	thaw := shards[0].Freeze()
	for number := 2; number <= 12; number++ {
		answer(t, joined(t, startJoin(t, extra(configs[1], number))))
	}
	thaw()
	nextEvent(t, front, cluster.EventBegan, 12)
	must(t, ct.Ask(ct.Context(t), front, 0))
}
