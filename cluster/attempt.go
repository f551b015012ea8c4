package cluster

import (
	"context"
	"errors"
	"sort"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

const (
	// defaultExitGrace is how long the others give a process whose work has failed to close.
	defaultExitGrace = time.Second
	// noDeadline keeps the group's timeout off a call.
	noDeadline = 100 * 365 * 24 * time.Hour
)

var errWorkCrashed = errs.New(errs.Internal, "it panicked or called runtime.Goexit")

// An attempt is one call of Elastic's work. It keeps a Run open, whose ranks it leaves
// itself, so that the work runs on the caller's goroutine.
type attempt struct {
	node    *Node
	g       *generation
	caller  context.Context
	ctx     context.Context // the Run's
	ranks   []*collectives.Rank
	over    chan struct{}
	pending *collectives.Pending
}

// attempt reports whether the node has regrouped, and err is then why.
func (n *Node) attempt(ctx context.Context, g *generation, work func(context.Context, *collectives.Rank) error) (again bool, err error) {
	a := &attempt{node: n, g: g, caller: ctx, ctx: ctx, over: make(chan struct{})}
	defer a.end()
	finished := false
	if err = a.begin(); err == nil {
		err = a.explain(a.call(work))
	}
	if err == nil { // nobody leaves while another may still need the state
		a.leave(nil)
		err = a.explain(a.awaitOthers())
		finished = !errors.Is(err, errs.WorkFailed)
	}
	switch {
	case errors.Is(err, errs.WorkFailed):
		if !a.failedProcessGoes() {
			return false, err
		}
	case errors.Is(err, collectives.ErrPeerLost), errors.Is(err, ErrNewcomers):
	default:
		a.leave(err)
		return false, err
	}
	if _, regroupErr := n.regroupPatiently(ctx); regroupErr != nil && finished {
		return false, nil // those who passed the barrier have closed the job
	} else if regroupErr != nil {
		return false, errors.Join(err, regroupErr)
	}
	return true, err
}

func (a *attempt) begin() error {
	type entry struct {
		ctx  context.Context
		rank *collectives.Rank
	}
	place := a.g.view.Places[a.g.self]
	entered, ranks := make(chan entry, place.Local), make([]*collectives.Rank, place.Local)
	a.pending = a.g.group.Start(a.caller, func(ctx context.Context, r *collectives.Rank) error {
		entered <- entry{ctx, r}
		select {
		case <-a.over:
		case <-a.node.open.Done():
		}
		return nil
	})
	for range ranks {
		select {
		case e := <-entered:
			a.ctx, ranks[e.rank.ID()-place.First] = e.ctx, e.rank
		case <-a.pending.Done():
			if err := a.pending.Wait(context.Background()); err != nil {
				return err
			}
			return errNodeClosed
		}
	}
	a.ranks = ranks
	return nil
}

func (a *attempt) call(work func(context.Context, *collectives.Rank) error) (err error) {
	ctx, cancel := context.WithCancelCause(a.ctx)
	a.g.working.Store(&a.ranks)
	returned := false
	defer func() {
		a.g.working.Store(nil)
		if cancel(err); !returned {
			a.leave(errWorkCrashed)
		}
	}()
	err = work(ctx, a.ranks[0])
	returned = true
	return err
}

// explain gives the cause for an error that only says that the Run was interrupted.
func (a *attempt) explain(err error) error {
	if cause := context.Cause(a.ctx); errors.Is(err, context.Canceled) && cause != nil && a.caller.Err() == nil && !errors.Is(err, cause) {
		return cause
	}
	return err
}

func (a *attempt) leave(err error) {
	if err != nil {
		err = errs.New(errs.WorkFailed, "the work of %v failed: %w", a.g.view.Places[a.g.self], err)
	}
	for _, r := range a.ranks {
		r.Leave(err)
	}
}

func (a *attempt) awaitOthers() error {
	n, began := a.node, time.Now()
	ctx, cancel := context.WithTimeout(a.ctx, noDeadline)
	defer cancel()
	barrier := a.g.group.Start(ctx, func(ctx context.Context, r *collectives.Rank) error { return collectives.Barrier(ctx, r) })
	for ticks := time.Tick(n.longWait()); ; {
		select {
		case <-barrier.Done():
			return barrier.Wait(context.Background())
		case <-ticks:
			n.logWait("Elastic", "the other processes to finish their work", began)
		}
	}
}

// failedProcessGoes reports whether the process that interrupted the Run leaves the job in time.
func (a *attempt) failedProcessGoes() bool {
	ctx, cancel := context.WithTimeout(a.caller, a.node.exitGrace)
	defer cancel()
	select {
	case <-a.ctx.Done(): // another rank may have passed the news on sooner
	case <-ctx.Done():
	}
	left, ok := errors.AsType[*round.Left](context.Cause(a.ctx))
	if !ok {
		return false
	}
	places := a.g.view.Places
	select {
	case <-a.g.departed(sort.Search(len(places), func(i int) bool { return places[i].First > left.Rank }) - 1):
		return true
	case <-ctx.Done():
		return false
	}
}

func (a *attempt) end() {
	close(a.over)
	<-a.pending.Done()
}
