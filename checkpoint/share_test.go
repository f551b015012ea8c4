package checkpoint_test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/loopback"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

type states = []*checkpoint.Checkpoint

// shareAll does not use Run, which would cancel the others when one rank fails.
func shareAll(g *collectives.Group, contextOf func(rank int) context.Context, brought states) (got states, failures []error) {
	got, failures = make(states, g.Size()), make([]error, g.Size())
	var ranks sync.WaitGroup
	for i := range g.Size() {
		ranks.Go(func() { got[i], failures[i] = checkpoint.Share(contextOf(i), g.Rank(i), brought[i]) })
	}
	ranks.Wait()
	return got, failures
}

func TestShareGivesEveryRankTheNewestState(t *testing.T) {
	f := enginetest.New(t)
	rival := pair(10, 1)
	rival.Tensors["b"] = tensor.Vector([]float32{0})
	for name, c := range map[string]struct {
		brought states
		winner  int
	}{
		"a newcomer":         {states{sample(), sample(), nil}, 0},
		"a step apart":       {states{pair(9, 1), nil, pair(10, 1), pair(10, 1)}, 2},
		"a tie":              {states{nil, rival, pair(10, 1)}, 1},
		"all the same":       {states{sample(), sample()}, 0},
		"alone":              {states{sample()}, 0},
		"step 0, no tensors": {states{nil, {}}, 1},
		"several chunks":     {states{nil, pair(1, 1_300_001), pair(1, 1_300_001)}, 1},
	} {
		got, failures := shareAll(must(f.Engine.NewGroup(len(c.brought))), func(int) context.Context { return t.Context() }, c.brought)
		is(t, errors.Join(failures...), nil)
		for rank, want := range c.brought {
			if winner := c.brought[c.winner]; !equal(got[rank], winner) || equal(want, winner) && got[rank] != want {
				t.Errorf("%s: rank %d got %v", name, rank, got[rank])
			}
		}
	}
}

// fuse is a context that ends when it has been asked often enough.
type fuse struct {
	context.Context
	cancel func()
	left   atomic.Int32
}

func (f *fuse) Err() error {
	if f.left.Add(-1) < 0 {
		f.cancel()
	}
	return f.Context.Err()
}

func TestAFailedShareFailsEveryRankAndTheNextWorks(t *testing.T) {
	g := must(enginetest.New(t).Engine.NewGroup(3))
	live := func(int) context.Context { return t.Context() }
	allFail := func(failures []error, kind error, parts ...string) {
		t.Helper()
		for _, err := range failures {
			is(t, err, kind, parts...)
		}
		got, failures := shareAll(g, live, states{nil, pair(1, 1), nil})
		is(t, errors.Join(failures...), nil)
		same(t, got[2], pair(1, 1))
	}
	_, failures := shareAll(g, live, states{nil, nil, nil})
	allFail(failures, errs.NotFound, "no rank has one")
	brought := states{sample(), {Step: -1}, nil}
	kept, failures := shareAll(g, live, brought)
	if !slices.Equal(kept, brought) {
		t.Errorf("the ranks brought %v, and were left with %v", brought, kept)
	}
	allFail(failures, errs.InvalidArgument, "the step is -1")

	for quitter := range 3 {
		for asks := int32(0); ; asks++ {
			ctx := new(fuse)
			ctx.Context, ctx.cancel = context.WithCancel(t.Context())
			ctx.left.Store(asks)
			_, failures = shareAll(g, func(rank int) context.Context {
				return map[bool]context.Context{true: ctx, false: t.Context()}[rank == quitter]
			}, states{pair(2, 1), pair(2, 1), nil})
			if ctx.cancel(); errors.Join(failures...) == nil {
				break
			}
			allFail(failures, context.Canceled)
		}
	}
}

func TestShareLeavesNoSubgroupBehind(t *testing.T) {
	cfg := cluster.Config{Size: 1, Addr: must(loopback.FreeAddr()), Secret: rand.Text()}
	r := must(cluster.Join(t.Context(), enginetest.New(t).Engine, cfg)).Rank()
	state := new(checkpoint.Checkpoint)
	for i := range testenv.Size(1<<16+1, 1000) { // in full, one more than a rank can be in
		if _, err := checkpoint.Share(t.Context(), r, state); err != nil {
			t.Fatalf("call %d: %v", i, err)
		}
	}
}
