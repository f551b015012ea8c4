package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// joinOver starts a job of two nodes that reach each other over link.
func joinOver(t *testing.T, link slowlink.Link, edits ...func(*cluster.Config)) []*cluster.Node {
	configs := clustertest.Configs(t, 2, func(c *cluster.Config) { c.Transport = cluster.TransportTCP })
	for i := range configs {
		c := &configs[i]
		for _, edit := range edits {
			edit(c)
		}
		c.Listen = clustertest.FreeAddr(t)
		relay, err := link.Relay(c.Listen)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(relay.Close)
		c.Advertise = relay.Addr()
		c.Addr = configs[0].Advertise
	}
	return clustertest.Join(t, configs)
}

// The data takes 5 s to arrive, which is longer than a goodbye alone is waited for.
func TestAFinishedRoundsDataArrivesAfterItsSenderLeaves(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const total, rate = 3 << 20, 5_000_000 / 8
	for name, c := range map[string]struct {
		rounds  int
		regroup bool
	}{"bulk data": {1, false}, "inline data": {48, false}, "a regroup": {1, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, nodes := clustertest.Context(t), joinOver(t, slowlink.Link{Rate: rate})
			want := bytes.Repeat([]byte("data"), total/c.rounds/4)
			clustertest.All(t, 2, func(rank int) error {
				err := errors.Join(clustertest.Each(c.rounds, func(round int) error {
					return broadcastAndCheck(ctx, nodes[rank].Rank(), want, collectives.Key(fmt.Sprint(round)))
				})...)
				if c.regroup {
					_, regroupErr := nodes[rank].Regroup(ctx)
					return errors.Join(err, regroupErr)
				}
				return errors.Join(err, nodes[rank].Close())
			})
		})
	}
}

func broadcastAndCheck(ctx context.Context, r *collectives.Rank, want []byte, key collectives.Option) error {
	got := make([]byte, len(want))
	if r.ID() == 0 {
		copy(got, want)
	}
	if err := collectives.Broadcast(ctx, r, got, 0, key); err != nil || bytes.Equal(got, want) {
		return err
	}
	return errors.New("the data differs")
}
