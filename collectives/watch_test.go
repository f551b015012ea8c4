package collectives_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/troupe-engine/troupe/collectives"
)

// A countingContext knows how many functions wait for it to end.
type countingContext struct {
	context.Context
	waiting atomic.Int32
}

func (*countingContext) Value(any) any { return nil } // or package context would go round it

func (c *countingContext) AfterFunc(f func()) func() bool {
	c.waiting.Add(1)
	stop := context.AfterFunc(c.Context, f)
	return func() bool { c.waiting.Add(-1); return stop() }
}

// sleepInBarrier has rank 0 sleep in a barrier until end has run.
func sleepInBarrier(ctx context.Context, g *collectives.Group, end func()) error {
	ended := make(chan struct{})
	go func() { synctest.Wait(); end(); close(ended) }()
	defer func() { <-ended }()
	return collectives.Barrier(ctx, g.Rank(0))
}

func TestAContextThatARankOftenSleepsUnderStillCancelsAndIsLetGo(t *testing.T) {
	for name, finish := range map[string]func(t *testing.T, ctx context.Context, cancel func(), g *collectives.Group){
		"a cancel": func(t *testing.T, ctx context.Context, cancel func(), g *collectives.Group) {
			if err := sleepInBarrier(ctx, g, cancel); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want a cancel", err)
			}
		},
		"another context": func(t *testing.T, _ context.Context, _ func(), g *collectives.Group) {
			sleepOften(t, t.Context(), g, 1)
		},
		"Close": func(t *testing.T, _ context.Context, _ func(), g *collectives.Group) { g.Close() },
		"Close during a call": func(t *testing.T, ctx context.Context, _ func(), g *collectives.Group) {
			if err := sleepInBarrier(ctx, g, func() { g.Close() }); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v, want a cancel", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, g := newGroup(t, 2)
				inner, cancel := context.WithCancel(t.Context())
				defer cancel()
				ctx := &countingContext{Context: inner}
				if sleepOften(t, ctx, g, 40); ctx.waiting.Load() != 1 {
					t.Errorf("%d functions wait for the context, want 1", ctx.waiting.Load())
				}
				if finish(t, ctx, cancel, g); ctx.waiting.Load() != 0 && ctx.Err() == nil {
					t.Errorf("%d functions still wait for the context", ctx.waiting.Load())
				}
			})
		})
	}
}

func TestTheEndOfAnEarlierContextFailsNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, g := newGroup(t, 2)
		ctx, cancel := context.WithCancel(t.Context())
		sleepOften(t, ctx, g, 40)
		cancel()
		synctest.Wait()
		sleepOften(t, t.Context(), g, 2)
	})
}

func sleepOften(t *testing.T, ctx context.Context, g *collectives.Group, rounds int) {
	for range rounds {
		var other error
		if err := sleepInBarrier(ctx, g, func() { other = collectives.Barrier(t.Context(), g.Rank(1)) }); err != nil || other != nil {
			t.Fatal(err, other)
		}
	}
}
