package cluster_test

import (
	"context"
	"testing"

	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
)

// followFirst runs f for generation 1, and returns what waits for its error.
func followFirst(t *testing.T, n *cluster.Node, f func(context.Context, *collectives.Rank) error) (wait func() error) {
	began, done := make(chan struct{}), make(chan error, 1)
	inBackground(t, func(ctx context.Context) error {
		return n.Follow(ctx, func(ctx context.Context, g *cluster.Generation) error {
			if g.Number() == 1 {
				close(began)
				done <- f(ctx, g.Rank())
			}
			return nil
		})
	})
	<-began
	return func() error { return <-done }
}

// The keeper's word of the retirement overtakes the data, which has a slow link.
func TestRetirementLetsARoundFinishThatItsHolderHas(t *testing.T) {
	configs := ct.Configs(t, 3, func(c *cluster.Config) { c.Rolling, c.Transport = true, cluster.TransportTCP })
	for i := 1; i < 3; i++ {
		configs[i].Listen = ct.FreeAddr(t)
		relay, err := slowlink.Link{Rate: 100_000_000 / 8}.Relay(configs[i].Listen)
		must(t, err)
		t.Cleanup(relay.Close)
		configs[i].Advertise = relay.Addr()
	}
	nodes, ctx := ct.Join(t, configs), ct.Context(t)
	received := followFirst(t, nodes[2], func(ctx context.Context, r *collectives.Rank) error {
		_, err := collectives.Receive[byte](ctx, r, 1)
		return err
	})
	g, release := hold(t, nodes[1])
	joined(t, startJoin(t, extra(configs[0], 3)))
	must(t, collectives.Send(ctx, g.Rank(), make([]byte, 3<<20), 2))
	release()
	must(t, received())
	must(t, nodes[2].AwaitOneGeneration(ctx))
}

func TestRetirementKeepsScopesThatAreYetToBeAccepted(t *testing.T) {
	const scopes = 50
	configs := ct.Configs(t, 2, ct.Rolling)
	nodes, ctx := ct.Join(t, configs), ct.Context(t)
	superseded := make(chan struct{})
	served := followFirst(t, nodes[1], func(ctx context.Context, r *collectives.Rank) error {
		<-superseded
		for range scopes {
			s, err := collectives.Accept(ctx, r, 0)
			if err != nil {
				return err
			}
			s.Leave(nil)
		}
		return nil
	})
	g, release := hold(t, nodes[0])
	for range scopes {
		s, err := collectives.Open(ctx, g.Rank(), nil)
		must(t, err)
		s.Leave(nil)
	}
	release()
	for number := 2; number <= 4; number++ { // time enough for a retirement that does not wait
		joined(t, startJoin(t, extra(configs[0], number)))
	}
	close(superseded)
	must(t, served())
	must(t, nodes[1].AwaitOneGeneration(ctx))
}

func TestDrainSucceedsThoughTheEndOfFollowClosesTheNode(t *testing.T) {
	configs := ct.Configs(t, 1, ct.Rolling)
	ct.Join(t, configs)
	for range 10 {
		n := joined(t, startJoin(t, extra(configs[0], 1)))
		inBackground(t, func(ctx context.Context) error { defer n.Close(); return ct.Answer(ctx, n) })
		must(t, n.Drain(ct.Context(t)))
	}
}
