package actornet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
)

// relay passes connections on to a process. cut ends those that were made since arm.
func relay(t *testing.T, to string) (addr string, arm, cut func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var (
		running     sync.WaitGroup
		mu          sync.Mutex
		all, doomed []net.Conn
	)
	closeAll := func(conns *[]net.Conn) {
		mu.Lock()
		defer mu.Unlock()
		for _, c := range *conns {
			c.Close()
		}
	}
	running.Go(func() {
		defer closeAll(&all)
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", to)
			if err != nil {
				in.Close()
				continue
			}
			mu.Lock()
			all, doomed = append(all, in, out), append(doomed, in, out)
			mu.Unlock()
			running.Go(func() { _, _ = io.Copy(in, out); in.Close() })
			running.Go(func() { _, _ = io.Copy(out, in); out.Close() })
		}
	})
	t.Cleanup(func() { listener.Close(); running.Wait() })
	arm = func() {
		mu.Lock()
		defer mu.Unlock()
		doomed = nil
	}
	return listener.Addr().String(), arm, func() { closeAll(&doomed) }
}

// meshBehindRelay has a member in each of two processes, and cut breaks the connections to the second.
func meshBehindRelay(t *testing.T, board *actortest.Board) (mesh actors.Mesh[Probe], cut func()) {
	configs := clustertest.Configs(t, 2, func(c *cluster.Config) { c.Transport = cluster.TransportTCP })
	var arm func()
	configs[1].Listen = clustertest.FreeAddr(t)
	configs[1].Advertise, arm, cut = relay(t, configs[1].Listen)
	job := newJob(t, board, configs)
	arm() // the keeper's connections are spared
	return spawnProbes(t, job[0], actors.EachRank()), cut
}

// Through a round and another member's reply, the handler's cause may be the first that the caller hears.
func TestAMemberWhoseCallerIsCutOffEndsForALostPeer(t *testing.T) {
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	mesh, cut := meshBehindRelay(t, board)
	all := actors.StartAll(ctx, mesh.Subset(1), (*Probe).Block, None{})
	actortest.Next(t, board.Entered)

	cut()
	expect(t, actortest.Next(t, board.Ended), collectives.ErrPeerLost, "the caller is gone")
	expect(t, errOf(all.Wait(ctx)), collectives.ErrPeerLost)
}

func TestABrokenConnectionCostsOnlyTheCallsOnIt(t *testing.T) {
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	mesh, cut := meshBehindRelay(t, board)
	actortest.Do(t, mesh.Member(0), (*Probe).Watch, mesh.Member(1))
	actortest.Do(t, mesh.Member(1), (*Probe).Append, 1)
	expectSums(t, mesh, "[1 1]")
	blocked := actors.Start(ctx, mesh.Member(1), (*Probe).Block, None{})
	actortest.Next(t, board.Entered)

	cut()
	expect(t, errOf(blocked.Wait(ctx)), collectives.ErrPeerLost, "process 1")
	if cause := actortest.Next(t, board.Ended); !errors.Is(cause, context.Canceled) || errors.Is(cause, collectives.ErrPeerLost) {
		t.Fatalf("the handler ended with %v, want a plain cancel", cause)
	}
	equal(t, actortest.Do(t, mesh.Member(1), (*Probe).Log, None{}), "[1]")
	// The connection of the rounds may be found broken only by a round.
	if _, err := actors.CallAll(ctx, mesh, (*Probe).Sum, actortest.Sum{}); err != nil && !errors.Is(err, collectives.ErrPeerLost) {
		t.Fatal(err)
	}
	expectSums(t, mesh, "[1 1]")

	must(t, mesh.Member(1).Stop(ctx))
	expect(t, actortest.Next(t, board.Ended), actors.ErrStopped) // the watch has lasted
}

func TestADrainingProcessFinishesItsCalls(t *testing.T) {
	ctx, board := clustertest.Context(t), actortest.NewBoard()
	job := newJob(t, board, clustertest.Configs(t, 3, func(c *cluster.Config) { c.Rolling = true }))
	mesh := spawnProbes(t, job[0], actors.EachRank())
	relayed := actors.Start(ctx, mesh.Member(1), (*Probe).Relay, actortest.Route{Pause: true, Via: []actors.Ref[Probe]{mesh.Member(2)}})
	actortest.Next(t, board.Entered)

	must(t, job[1].node.Drain(ctx))
	for _, p := range []*process{job[0], job[2]} {
		awaitGeneration(t, p, 2)
	}
	expect(t, errOf(actors.Call(ctx, mesh.Member(1), (*Probe).Log, None{})), collectives.ErrPeerLost, "process 1")
	board.Release <- None{}
	hops, err := relayed.Wait(ctx)
	must(t, err)
	equal(t, hops, "1")
}
