package cluster_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// inBackground returns what waits for f, as the end of the test also does.
func inBackground(t *testing.T, f func(ctx context.Context) error) (wait func() error) {
	ctx, done := ct.Context(t), make(chan error, 1)
	go func() { done <- f(ctx) }()
	wait = sync.OnceValue(func() error { return <-done })
	t.Cleanup(func() { wait() })
	return wait
}

func answer(t *testing.T, n *cluster.Node) (wait func() error) {
	return inBackground(t, func(ctx context.Context) error { return ct.Answer(ctx, n) })
}

// hold keeps n's newest generation open until release.
func hold(t *testing.T, n *cluster.Node) (g *cluster.Generation, release func()) {
	held, released := make(chan *cluster.Generation, 1), make(chan struct{})
	wait := inBackground(t, func(ctx context.Context) error {
		defer close(held)
		return n.Hold(func(g *cluster.Generation) error {
			held <- g
			select {
			case <-released:
			case <-ctx.Done():
			}
			return nil
		})
	})
	if g = <-held; g == nil {
		t.Fatal(wait())
	}
	return g, func() { close(released); wait() }
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nextEvent(t *testing.T, n *cluster.Node, kind cluster.EventKind, generation int) cluster.Event {
	t.Helper()
	e, err := ct.NextEvent(ct.Context(t), n, kind, generation)
	must(t, err)
	return e
}

// wantProcesses waits for a generation, and checks the newest.
func wantProcesses(t *testing.T, n *cluster.Node, generation int, want ...int) {
	t.Helper()
	nextEvent(t, n, cluster.EventBegan, generation)
	var got []int
	for _, m := range n.Members() {
		got = append(got, m.Process)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("generation %d has the processes %v, want %v", n.Membership().Generation, got, want)
	}
}

func extra(cfg cluster.Config, number int) cluster.Config {
	cfg.Rank, cfg.Size = number, number+1
	return cfg
}

func TestARollingRestartAndAnAddedShardLoseNoAnswer(t *testing.T) {
	testenv.Slow(t)
	eachTransport(t, func(t *testing.T, transport cluster.Transport) {
		configs := ct.Configs(t, 4, func(c *cluster.Config) { c.Rolling, c.Transport = true, transport })
		nodes, ctx := ct.Join(t, configs), ct.Context(t)
		var followed []func() error
		for _, n := range nodes[1:] {
			followed = append(followed, answer(t, n))
		}
		served, stop := ct.Load(t, nodes[0], 0)
		for i, old := range nodes[1:] {
			served()
			answer(t, joined(t, startJoin(t, configs[1+i])))
			served()
			must(t, errors.Join(old.Drain(ctx), followed[i](), old.Close()))
		}
		answer(t, joined(t, startJoin(t, extra(configs[1], 4))))
		wantProcesses(t, nodes[0], 8, 0, 1, 2, 3, 4)
		served()
		must(t, nodes[0].AwaitOneGeneration(ctx))
		stop()
	})
}

func TestAHeldGenerationWorksUntilItIsReleased(t *testing.T) {
	configs := ct.Configs(t, 2, ct.Rolling)
	nodes, ctx := ct.Join(t, configs), ct.Context(t)
	followed := answer(t, nodes[1])
	old, release := hold(t, nodes[0])
	answer(t, joined(t, startJoin(t, configs[1])))
	wantProcesses(t, nodes[0], 2, 0, 1, 1)
	if m := nodes[0].Members(); m[1].ID != old.Members()[1].ID || m[2].ID == m[1].ID || m[2].Rank != 2 {
		t.Errorf("the members are %#v", m)
	}

	drained := inBackground(t, nodes[1].Drain)
	wantProcesses(t, nodes[0], 3, 0, 1)
	wantError(t, nodes[1].Hold(func(*cluster.Generation) error { return nil }), troupe.ErrFailedPrecondition, "drain")
	must(t, errors.Join(ct.AskIn(ctx, old, 0), ct.Ask(ctx, nodes[0], 0)))

	release()
	must(t, errors.Join(drained(), followed(), nodes[1].Drain(ctx), ct.Answer(ctx, nodes[1]), nodes[0].AwaitOneGeneration(ctx)))
	if err := collectives.Barrier(ctx, old.Rank()); !errors.Is(err, troupe.ErrFailedPrecondition) && !errors.Is(err, collectives.ErrPeerLost) {
		t.Errorf("a round of a retired generation gave %v", err)
	}
}

func TestEveryMemberCanDrainAndProcessZeroGoesOnKeeping(t *testing.T) {
	configs := ct.Configs(t, 2, ct.Rolling)
	nodes, ctx := ct.Join(t, configs), ct.Context(t)
	must(t, nodes[0].Drain(ctx))
	late := joined(t, startJoin(t, extra(configs[1], 2)))
	wantProcesses(t, nodes[1], 3, 1, 2)
	sum(t, nodes[1], late)
	ct.All(t, 2, func(i int) error { return []*cluster.Node{nodes[1], late}[i].Drain(ctx) })

	last := joined(t, startJoin(t, configs[1]))
	followed := answer(t, last)
	must(t, nodes[0].Close())
	wantError(t, followed(), collectives.ErrPeerLost, "process 0 at", "has closed")
	wantError(t, last.Health(), collectives.ErrPeerLost)
	wantError(t, last.Drain(ctx), collectives.ErrPeerLost)
}

func TestAtEightOpenGenerationsANewcomerWaits(t *testing.T) {
	configs := ct.Configs(t, 1, ct.Rolling)
	front := ct.Join(t, configs)[0]
	var releases []func()
	for generation := 1; ; generation++ {
		nextEvent(t, front, cluster.EventBegan, generation)
		_, release := hold(t, front)
		if releases = append(releases, release); generation == 8 {
			break
		}
		joined(t, startJoin(t, extra(configs[0], generation)))
	}
	waiting := startJoin(t, extra(configs[0], 8))
	if e := nextEvent(t, front, cluster.EventNewcomers, 8); e.Count != 1 || front.Membership().Generation != 8 {
		t.Fatalf("got %v in generation %d", e, front.Membership().Generation)
	}
	releases[3]() // not the oldest
	joined(t, waiting)
}

func TestAConnectionThatIsRefusedForGoodCostsOnlyItsShard(t *testing.T) {
	testenv.Slow(t)
	const limit = 4 * time.Second
	configs := ct.Configs(t, 3, func(c *cluster.Config) {
		c.Rolling, c.Transport, c.HeartbeatLimit = true, cluster.TransportTCP, limit
	})
	configs[2].Listen = ct.FreeAddr(t)
	relay, err := slowlink.Link{}.Relay(configs[2].Listen)
	must(t, err)
	closeRelay := sync.OnceFunc(relay.Close)
	defer closeRelay()
	configs[2].Advertise = relay.Addr()
	t.Parallel()
	nodes := ct.Join(t, configs)
	answer(t, nodes[1])
	answer(t, nodes[2])
	must(t, ct.Ask(ct.Context(t), nodes[0], 0))

	began := time.Now()
	closeRelay()
	served, stop := ct.Load(t, nodes[0], 1)
	wantProcesses(t, nodes[0], 3, 0, 1, 2)
	served()
	stop()
	wantError(t, ct.Ask(ct.Context(t), nodes[0], 0), collectives.ErrPeerLost, "process 2 at")
	// Each of the two ends may ask at once, and then once in half a limit.
	if renewals, most := nodes[0].Membership().Generation-1, 2*(1+int(time.Since(began)/(limit/2))); renewals > most {
		t.Errorf("%d generations began, want %d at most", renewals, most)
	}
	must(t, nodes[2].Health())
}

func TestHowFollowEnds(t *testing.T) {
	mine := errors.New("mine")
	for name, c := range map[string]struct {
		f    func(n *cluster.Node, cancel func()) error
		want error
	}{
		"error":  {func(*cluster.Node, func()) error { return mine }, mine},
		"panic":  {func(*cluster.Node, func()) error { panic(collectives.ErrPeerLost) }, troupe.ErrInternal},
		"goexit": {func(*cluster.Node, func()) error { runtime.Goexit(); return nil }, troupe.ErrInternal},
		"cancel": {func(_ *cluster.Node, cancel func()) error { cancel(); return collectives.ErrPeerLost }, context.Canceled},
		"close":  {func(n *cluster.Node, _ func()) error { return n.Close() }, context.Canceled},
	} {
		t.Run(name, func(t *testing.T) {
			configs := ct.Configs(t, 1, ct.Rolling)
			n := ct.Join(t, configs)[0]
			hold(t, n)
			joined(t, startJoin(t, extra(configs[0], 1)))
			ctx, cancel := context.WithCancel(ct.Context(t))
			defer cancel()
			olderEnded := false
			wantError(t, n.Follow(ctx, func(ctx context.Context, g *cluster.Generation) error {
				if g.Number() == 2 {
					return c.f(n, cancel)
				}
				<-ctx.Done()
				olderEnded = true
				return ctx.Err()
			}), c.want)
			if !olderEnded {
				t.Error("Follow did not wait for the function of generation 1")
			}
		})
	}
}

func TestAPanicInHoldReleasesIt(t *testing.T) {
	n := ct.Join(t, ct.Configs(t, 1, ct.Rolling))[0]
	func() {
		defer func() { _ = recover() }()
		n.Hold(func(*cluster.Generation) error { panic("mine") })
	}()
	must(t, n.Drain(ct.Context(t)))
}

func TestHoldNeedsMinSizeAndAllocatesNothing(t *testing.T) {
	configs := ct.Configs(t, 1, func(c *cluster.Config) { c.Rolling, c.MinSize = true, 2 })
	n := ct.Join(t, configs)[0]
	nothing := func(*cluster.Generation) error { return nil }
	wantError(t, n.Hold(nothing), troupe.ErrUnavailable, "the minimum is 2")
	joined(t, startJoin(t, extra(configs[0], 1)))
	wantProcesses(t, n, 2, 0, 1)
	if allocations := testing.AllocsPerRun(10_000, func() { must(t, n.Hold(nothing)) }); allocations > 0 {
		t.Errorf("Hold allocates %v times", allocations)
	}
}

func TestRollingCallsRefuseWhatMakesNoSense(t *testing.T) {
	configs := ct.Configs(t, 1, ct.Rolling)
	rolling, plain, ctx := ct.Join(t, configs)[0], ct.Join(t, ct.Configs(t, 1, nil))[0], ct.Context(t)
	calls := func(n *cluster.Node) []error {
		return []error{n.Hold(func(*cluster.Generation) error { return nil }), ct.Answer(ctx, n), n.Drain(ctx)}
	}
	var noContext context.Context
	for _, err := range slices.Concat(calls(nil), calls(new(cluster.Node)),
		[]error{rolling.Hold(nil), rolling.Follow(ctx, nil), ct.Answer(noContext, rolling), rolling.Drain(noContext), new(cluster.Node).Health()}) {
		wantError(t, err, troupe.ErrInvalidArgument)
	}
	for _, g := range []*cluster.Generation{nil, {}} {
		if g.Number() != 0 || g.Rank() != nil || g.Ranks() != nil || g.Members() != nil {
			t.Error("a generation that is none has contents")
		}
	}

	mismatch := extra(configs[0], 1)
	mismatch.Rolling = false
	_, err := startJoin(t, mismatch)()
	wantError(t, err, troupe.ErrInvalidArgument, "Rolling is false")

	_, err = rolling.Regroup(ctx)
	refused := append(calls(plain), err, rolling.CheckNewcomers(ctx))
	rolling.Close()
	for _, err := range append(refused, calls(rolling)...) {
		wantError(t, err, troupe.ErrFailedPrecondition)
	}
}
