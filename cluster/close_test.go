package cluster_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestTwoNodesCloseAtTheSameMoment(t *testing.T) {
	times := 1000
	if testing.Short() || testenv.Race {
		times = testenv.Size(100, 16)
	}
	engines := []*troupe.Engine{clustertest.Engine(t), clustertest.Engine(t)}
	configs := clustertest.Configs(t, 2, func(c *cluster.Config) { c.Plaintext = true })
	for i := range times {
		ctx, cancel := context.WithTimeout(t.Context(), clustertest.Patience)
		clustertest.All(t, 2, func(rank int) error {
			configs[rank].Transport = []cluster.Transport{cluster.TransportAuto, cluster.TransportTCP}[i/2%2]
			n, err := cluster.Join(ctx, engines[rank], configs[rank])
			if err != nil {
				return err
			}
			if i%2 == 0 {
				err = clustertest.CheckSum(ctx, n.Rank())
			}
			began := time.Now()
			if n.Close(); time.Since(began) > 2*time.Second {
				t.Errorf("Close took %v", time.Since(began))
			}
			return err
		})
		cancel()
	}
}

func TestTheEnginesCloseClosesItsNodes(t *testing.T) {
	ctx, engine := clustertest.Context(t), clustertest.Engine(t)
	configs := clustertest.Configs(t, 2, nil)
	other := startJoin(t, configs[1])
	n, err := cluster.Join(ctx, engine, configs[0])
	if err != nil {
		t.Fatal(err)
	}
	engine.Close()
	wantError(t, collectives.Barrier(ctx, n.Rank()), troupe.ErrFailedPrecondition, "engine is closed")
	_, err = n.Regroup(ctx)
	wantError(t, err, troupe.ErrFailedPrecondition, "closed")
	wantError(t, collectives.Barrier(ctx, joined(t, other).Rank()), collectives.ErrPeerLost, "rank 0")
	l, err := net.Listen("tcp", configs[0].Addr)
	if err != nil {
		t.Fatalf("the port is not free: %v", err)
	}
	l.Close()
}

func TestTheEnginesCloseEndsAJoinThatASilentServerHolds(t *testing.T) {
	engine, cfg := clustertest.Engine(t), clustertest.Configs(t, 2, nil)[1]
	l, err := net.Listen("tcp", cfg.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go func() {
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			engine.Close()
		}
	}()
	_, err = cluster.Join(clustertest.Context(t), engine, cfg)
	wantError(t, err, context.Canceled, "engine closed")
}

func TestAWaitForAStrangerThatClosesAfterRankZeroEnds(t *testing.T) {
	waits := map[string]func(context.Context, *collectives.Rank) error{
		"receive": func(ctx context.Context, r *collectives.Rank) error {
			_, err := collectives.Receive[int32](ctx, r, 2)
			return err
		},
		"accept": func(ctx context.Context, r *collectives.Rank) error {
			_, err := collectives.Accept(ctx, r, 2)
			return err
		},
	}
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			ctx, nodes := clustertest.Context(t), clustertest.Join(t, clustertest.Configs(t, 3, nil))
			waiting := collectives.Start(ctx, nodes[1].Rank(), wait)
			nodes[0].Close()
			_, err := nodes[2].Regroup(ctx) // fails once it has heard of rank 0
			wantError(t, err, collectives.ErrPeerLost)
			nodes[2].Close()
			wantError(t, waiting.Wait(ctx), collectives.ErrPeerLost, "rank 2")
		})
	}
}
