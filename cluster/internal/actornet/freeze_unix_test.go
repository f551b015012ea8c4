//go:build unix

package actornet_test

import (
	"os"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestAFrozenProcessIsLeftOutAndThenNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	configs := clustertest.Configs(t, 3, func(c *cluster.Config) { c.HeartbeatLimit = 3 * time.Second })
	child := startChild(t, configs[2])
	job := newJob(t, board, configs[:2])
	mesh := spawnProbes(t, job[0], actors.EachRank())
	expectSums(t, mesh, "[3 3 3]")
	clustertest.Freeze(t, child)

	blocked := actors.Start(ctx, mesh.Member(2), (*Probe).Block, None{})
	votes, err := actors.CallQuorum(ctx, mesh, 2, (*Probe).Vote, map[int]string{2: "block"})
	must(t, err)
	equal(t, votes, "map[0:0 1:1]")
	expect(t, errOf(actors.CallAll(ctx, mesh, (*Probe).Sum, actortest.Sum{Faults: map[int]string{2: "block"}})), collectives.ErrPeerLost, "process 2")
	expect(t, errOf(blocked.Wait(ctx)), collectives.ErrPeerLost, "process 2")
	expectSums(t, mesh.Subset(0, 1), "[1 1]")
}

func TestAMeshsFirstRoundWaitsForAFrozenProcessAsLongAsTheHeartbeatsDo(t *testing.T) {
	testenv.NotQuick(t)
	t.Parallel()
	check := func(t *testing.T, mesh actors.Mesh[Probe], child *os.Process) {
		time.AfterFunc(clustertest.LongFreeze, clustertest.Freeze(t, child))
		expectSums(t, mesh, "[1 1]")
	}
	t.Run("in a job", func(t *testing.T) {
		t.Parallel()
		configs := clustertest.Configs(t, 2, func(c *cluster.Config) { c.HeartbeatLimit = clustertest.Patience })
		child := startChild(t, configs[1])
		check(t, spawnProbes(t, newJob(t, actortest.NewBoard(), configs[:1])[0], actors.EachRank()), child)
	})
	t.Run("on workers", func(t *testing.T) {
		t.Parallel()
		board := actortest.NewBoard()
		client, first := newProcess(t, board), newProcess(t, board).serve(t, "127.0.0.1")
		child, addr := startWorker(t)
		d := cluster.Description{Jobs: map[string][]string{"worker": {first.Addr(), addr}}}
		cfg := cluster.ClientConfig{Secret: secret, Actors: client.system, HeartbeatLimit: clustertest.Patience}
		must(t, errOf(cluster.Connect(clustertest.Context(t), client.engine, d, cfg)))
		check(t, spawnProbes(t, client, actors.EachWorker()), child)
	})
}
