package cluster_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// Heartbeats go straight to process 0, so only the connection between 1 and 2 falls silent.
func TestASilentConnectionIsFoundAndTheJobRegroups(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	configs := clustertest.Configs(t, 3, func(c *cluster.Config) { c.Transport, c.HeartbeatLimit = cluster.TransportTCP, 3*time.Second })
	var relays []*slowlink.Relay
	for i := 1; i < len(configs); i++ {
		configs[i].Listen = clustertest.FreeAddr(t)
		relay, err := slowlink.Link{}.Relay(configs[i].Listen)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(relay.Close)
		configs[i].Advertise, relays = relay.Addr(), append(relays, relay)
	}
	ctx, nodes := clustertest.Context(t), clustertest.Join(t, configs)
	transfer := func(ctx context.Context) []error {
		return clustertest.Each(2, func(i int) (err error) {
			if i == 0 {
				return collectives.Send(ctx, nodes[1].Rank(), []int{1}, 2)
			}
			_, err = collectives.Receive[int](ctx, nodes[2].Rank(), 1)
			return err
		})
	}
	if err := errors.Join(transfer(ctx)...); err != nil {
		t.Fatal(err)
	}
	for _, relay := range relays {
		relay.Silence(0)
	}
	for _, err := range transfer(ctx) {
		wantError(t, err, collectives.ErrPeerLost, "its connection with", "though both are alive")
	}
	regroup(t, nodes...)
	sum(t, nodes...)
}
