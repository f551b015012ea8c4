package collectives

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Run calls f once for each rank, each on a goroutine of its own, and waits for
// all. The first error cancels the others' context and is returned; a panic or
// runtime.Goexit in f is such an error, and a rank's own ErrLeftOut is not. Once
// a rank's f has ended, the rounds that need that rank fail at once.
//
// Each Run has rounds of its own, so many may use a group at once, up to the
// engine's limit on open scopes.
func (g *Group) Run(ctx context.Context, f func(ctx context.Context, r *Rank) error) error {
	run, err := g.beginRun(ctx, f)
	if err != nil {
		return err
	}
	return run.complete()
}

// Start begins a Run and does not wait for it, so that the caller can answer by
// its deadline while a rank is stuck.
func (g *Group) Start(ctx context.Context, f func(ctx context.Context, r *Rank) error) *Pending {
	p := newPending()
	run, err := g.beginRun(ctx, f)
	if err != nil {
		p.end(err)
		return p
	}
	if !g.system.Go(func() { p.end(run.complete()) }) {
		run.cancel(errs.Closed) // the group has closed, so no rank needs to leave
		p.end(errs.Closed)
	}
	return p
}

// A run is a Run that the group has let in.
type run struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	f      func(context.Context, *Rank) error
	ranks  []Rank

	failOnce sync.Once
	first    error
}

func (g *Group) beginRun(ctx context.Context, f func(context.Context, *Rank) error) (*run, error) {
	switch {
	case !g.usable():
		return nil, errNoGroup
	case ctx == nil:
		return nil, errNoContext
	case f == nil:
		return nil, errNoFunction
	}
	runCtx, cancel := context.WithCancelCause(ctx)
	first := &g.ranks[0]
	c := first.beginScopeCall(round.Run, cancel)
	if err := first.perform(ctx, c); err != nil {
		cancel(err)
		return nil, fmt.Errorf("run: %w", c.failure.Cause)
	}
	ranks := make([]Rank, len(g.ranks))
	for i := range ranks {
		ranks[i] = g.ranks[i]
		ranks[i].scope = c.NewScope
	}
	return &run{ctx: runCtx, cancel: cancel, f: f, ranks: ranks}, nil
}

func (run *run) complete() error {
	defer run.cancel(nil)
	var ranks sync.WaitGroup
	ranks.Add(len(run.ranks))
	for i := range run.ranks {
		r := &run.ranks[i]
		go errs.Guard(func() error { return run.callRank(r) }, func(err error) {
			defer ranks.Done()
			run.rankEnded(r, err)
		})
	}
	ranks.Wait()
	return run.first
}

// callRank runs under the guard, since an error's methods are the user's code too.
func (run *run) callRank(r *Rank) error {
	if err := run.f(run.ctx, r); !onlyLeftOut(err) {
		return err
	}
	return nil
}

func (run *run) rankEnded(r *Rank, err error) {
	if err == nil {
		r.Leave(nil)
		return
	}
	if r.group.network != nil && errors.Is(err, context.Canceled) && run.ctx.Err() != nil {
		err = errs.FromContext(run.ctx) // the first cause may be in another process
	}
	// The order matters: the cause is kept before any other rank can repeat it, and
	// rounds hear who failed before the others' cancels reach them.
	isFirst := false
	run.failOnce.Do(func() { run.first, isFirst = err, true })
	r.Leave(run.first)
	if isFirst {
		run.cancel(err)
	}
}
