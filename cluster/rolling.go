package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

var (
	errRolling    = errs.New(errs.FailedPrecondition, "a rolling job changes its members by itself: use Hold and Follow")
	errNotRolling = errs.New(errs.FailedPrecondition, "the job was not joined with Config.Rolling")
	errDraining   = errs.New(errs.FailedPrecondition, "the node has been told to drain")
	errRetired    = errs.New(errs.FailedPrecondition, "is over: use Hold to keep one open")
	errNoFunction = errs.Invalid("the function is nil")
)

// A Generation is one set of members of a rolling job, with rounds of its own. Its
// ranks fail once it has retired, which it does when a newer one has begun and no
// process holds it any more.
type Generation struct {
	_ [0]func() // not comparable, so that any field can be added

	g *generation
}

func (g *Generation) usable() bool { return g != nil && g.g != nil }

// Number is 1 for the job's first generation, and the same in every process.
func (g *Generation) Number() int {
	if !g.usable() {
		return 0
	}
	return g.g.view.Generation
}

// Rank returns this process's rank in g, or the first of them if it holds several.
func (g *Generation) Rank() *collectives.Rank {
	if !g.usable() {
		return nil
	}
	return g.g.rank()
}

// Ranks returns all [Config.Local] ranks that this process holds in g.
func (g *Generation) Ranks() []*collectives.Rank {
	if !g.usable() {
		return nil
	}
	return g.g.ranks()
}

// Members lists g's processes in the order of their ranks, which is the order in which
// they joined. All processes have the same list, though news of a State takes time.
func (g *Generation) Members() []Member {
	if !g.usable() {
		return nil
	}
	return g.g.members()
}

func (n *Node) checkRolling() error {
	switch {
	case !n.usable():
		return errNoNode
	case !n.rolling:
		return errNotRolling
	}
	return nil
}

// Hold calls f with the newest generation of a rolling job, and keeps that open in every
// process until f returns or panics. It is cheap enough to call for each request. A
// generation that has been superseded for 5 minutes is let go all the same.
//
// It does not call f if [Node.Health] is an error, which it returns, or if the generation
// has fewer than [Config.MinSize] processes, which is unavailable.
func (n *Node) Hold(f func(*Generation) error) error {
	g, err := n.hold()
	if err != nil {
		return fmt.Errorf("hold: %w", err)
	}
	defer n.release(g)
	if f == nil {
		return fmt.Errorf("hold: %w", errNoFunction)
	}
	return f(&g.public)
}

func (n *Node) hold() (*generation, error) {
	if err := n.checkRolling(); err != nil {
		return nil, err
	}
	if !n.hasHeld.Load() && !n.hasHeld.Swap(true) {
		n.tell(n.member.Holds)
	}
	// A count of 0 means that there is a newer generation, or that Health has changed.
	for {
		if err := n.Health(); err != nil {
			return nil, err
		}
		g := n.progress.Load().latest
		if size := len(g.view.Places); size < n.self.MinSize {
			return nil, errs.New(errs.Unavailable, "generation %d has %d processes, and the minimum is %d", g.view.Generation, size, n.self.MinSize)
		}
		if holds := g.holds.Load(); holds > 0 && g.holds.CompareAndSwap(holds, holds+1) {
			return g, nil
		}
	}
}

func (n *Node) release(g *generation) {
	if g.holds.Add(-1) == 0 {
		n.tell(func() {
			n.afterFinishing(g.mesh.AwaitScopes, func() { n.member.Release(g.view.Generation) })
		})
	}
}

// afterFinishing runs on the actor, and so does then, unless the node closes first. The
// wait has a limit, since a stuck process never finishes.
func (n *Node) afterFinishing(wait func(context.Context), then func()) {
	if n.open.Err() != nil {
		return
	}
	n.retiring.Go(func() {
		ctx, cancel := context.WithTimeout(n.open, n.longWait())
		defer cancel()
		wait(ctx)
		n.tell(func() {
			if n.open.Err() == nil {
				then()
			}
		})
	})
}

// Follow calls f, on a goroutine of its own, for each generation of a rolling job that is
// open or begins. f's context ends when its generation retires, or Follow is about to
// return. Follow holds no generation: it serves those that other processes hold.
//
// An error of f is ignored if it only says that its generation is over or a peer is lost.
// Follow returns once every f has returned:
//   - with any other error of f, or its panic;
//   - with the error of ctx, or of the node's Close;
//   - with [ErrExpelled] or collectives.ErrPeerLost when this process is out of the job;
//   - with nil when a [Node.Drain] has finished.
func (n *Node) Follow(ctx context.Context, f func(ctx context.Context, g *Generation) error) error {
	err := cmp.Or(n.checkRolling(), checkContext(ctx))
	if err == nil && f == nil {
		err = errNoFunction
	}
	if err == nil {
		err = n.follow(ctx, f)
	}
	if err != nil {
		return fmt.Errorf("follow: %w", err)
	}
	return nil
}

// A follower is one call of Follow.
type follower struct {
	node    *Node
	ctx     context.Context
	stop    context.CancelCauseFunc
	f       func(context.Context, *Generation) error
	running sync.WaitGroup
	failing sync.Once
	failure error
}

func (n *Node) follow(ctx context.Context, f func(context.Context, *Generation) error) error {
	w := &follower{node: n, f: f}
	w.ctx, w.stop = context.WithCancelCause(ctx)
	err := w.startAll()
	w.stop(cmp.Or(err, errDraining))
	w.running.Wait()
	return cmp.Or(w.failure, err)
}

// startAll returns why there is nothing more to start.
func (w *follower) startAll() error {
	n := w.node
	if n.open.Err() != nil && !n.progress.Load().drained() {
		return errNodeClosed
	}
	for started := 0; ; {
		p := n.progress.Load()
		switch {
		case p.drained():
			return nil
		case n.open.Err() != nil:
			return context.Cause(n.open)
		case p.ended != nil:
			return p.ended
		case w.ctx.Err() != nil:
			return errs.FromContext(w.ctx)
		}
		for _, g := range p.open {
			if g.view.Generation > started {
				started = g.view.Generation
				w.running.Go(func() { w.serve(g) })
			}
		}
		select {
		case <-p.superseded:
		case <-w.ctx.Done():
		case <-n.open.Done():
		}
	}
}

func (w *follower) serve(g *generation) {
	ctx, cancel := context.WithCancelCause(w.ctx)
	defer cancel(nil)
	defer context.AfterFunc(g.unretired, func() { cancel(context.Cause(g.unretired)) })()
	errs.Guard(func() error {
		err := w.f(ctx, &g.public)
		stopped := ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
		if stopped || errors.Is(err, errRetired) {
			return nil
		}
		if errors.Is(err, collectives.ErrPeerLost) {
			w.node.logUnserved(ctx, g, err)
			return nil
		}
		return err
	}, func(err error) {
		if err != nil {
			w.failing.Do(func() { w.failure = fmt.Errorf("generation %d: %w", g.view.Generation, err) })
			w.stop(err)
		}
	})
}

// logUnserved shows a loss that no new generation follows, which may not be this job's.
func (n *Node) logUnserved(ctx context.Context, g *generation, err error) {
	if keeper.Sleep(ctx, n.longWait()); ctx.Err() == nil && n.progress.Load().latest == g {
		n.unserved.Warn(n.log, "the newest generation is not followed any more", "generation", g.view.Generation, "error", err)
	}
}

// Drain takes this process out of a rolling job, and fails no request. It asks for
// generations without the process, and waits until all that have it have retired.
// Meanwhile [Node.Follow] goes on, and [Node.Hold] takes no new calls. Close the node
// afterwards.
//
// Without a deadline, ctx gets one of 5 minutes. If it ends, the request stands, and
// calling again goes on waiting. Do not call Drain inside Hold, which it would wait for.
func (n *Node) Drain(ctx context.Context) error {
	if err := n.drain(ctx); err != nil {
		return fmt.Errorf("drain: %w", err)
	}
	return nil
}

func (n *Node) drain(ctx context.Context) error {
	if err := cmp.Or(n.checkRolling(), checkContext(ctx)); err != nil {
		return err
	}
	if n.open.Err() != nil {
		return errNodeClosed
	}
	ctx, cancel := n.bound(ctx)
	defer cancel()
	if !n.draining.Swap(true) {
		n.tell(func() { n.member.Drain(n.now()) })
	}
	_, err := n.wait(ctx, "Drain", func(p *progress) bool { return p.drained() })
	return err
}
