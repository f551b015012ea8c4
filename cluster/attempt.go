package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	// defaultExitGrace is how long the others give a process whose work has failed to close.
	defaultExitGrace = time.Second
	// noDeadline keeps the group's timeout off a call.
	noDeadline = 100 * 365 * 24 * time.Hour
)

var errWorkCrashed = errs.New(errs.Internal, "it panicked or called runtime.Goexit")

// An attempt is one call of Elastic's work.
type attempt struct {
	node *Node
	g    *generation

	othersWell context.Context // until the work of another process fails
	failed     int             // which one, from then on
}

// attempt reports whether the node has regrouped, and err is then why.
func (n *Node) attempt(ctx context.Context, g *generation, work func(context.Context, *collectives.Rank) error) (again bool, err error) {
	a, finished := &attempt{node: n, g: g}, false
	err = a.call(ctx, work)
	told := err == nil
	if told { // nobody leaves while another may still need the state
		g.mesh.EndWork(nil)
		err = a.awaitOthers(ctx)
		finished = !errors.Is(err, errs.WorkFailed)
	}
	regroups := errors.Is(err, collectives.ErrPeerLost) || errors.Is(err, ErrNewcomers)
	// A process that is told to stop in a round cancels that, before its work can fail.
	if errors.Is(err, errs.WorkFailed) || !regroups && errs.CancelledElsewhere(err) {
		regroups = a.failedProcessGoes(ctx)
	}
	if !regroups {
		if !told {
			a.fail(err)
		}
		return false, err
	}
	if _, regroupErr := n.regroupPatiently(ctx); regroupErr != nil && finished {
		return false, nil // those who passed the barrier have closed the job
	} else if regroupErr != nil {
		return false, errors.Join(err, regroupErr)
	}
	return true, err
}

func (a *attempt) call(ctx context.Context, work func(context.Context, *collectives.Rank) error) (err error) {
	othersWell, otherFailed := context.WithCancelCause(context.Background())
	a.othersWell = othersWell
	ctx, cancel := context.WithCancelCause(a.g.mesh.BeginWork(ctx, func(process int, cause error) {
		a.failed = process
		otherFailed(cause)
	}))
	returned := false
	defer func() {
		if cancel(err); !returned {
			a.fail(errWorkCrashed)
		}
	}()
	err = work(ctx, a.g.rank())
	returned = true
	return err
}

func (a *attempt) fail(err error) {
	if !errors.Is(err, errs.WorkFailed) {
		err = errs.New(errs.WorkFailed, "the work of %v failed: %w", a.g.view.Places[a.g.self], err)
	}
	a.g.mesh.EndWork(err)
}

func (a *attempt) awaitOthers(caller context.Context) error {
	n, began := a.node, time.Now()
	ctx, stopTimer := context.WithTimeout(caller, noDeadline)
	defer stopTimer()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	barrier := a.g.group.Start(ctx, func(ctx context.Context, r *collectives.Rank) error { return collectives.Barrier(ctx, r) })
	for ticks := time.Tick(n.longWait()); ; {
		select {
		case <-barrier.Done():
			return barrier.Wait(context.Background())
		case <-a.othersWell.Done():
			cancel(context.Cause(a.othersWell))
			<-barrier.Done()
			return context.Cause(a.othersWell)
		case <-ticks:
			n.logWait("Elastic", "the other processes to finish their work", began)
		}
	}
}

// failedProcessGoes reports whether the process whose work has failed, or was cancelled, leaves the job in time.
func (a *attempt) failedProcessGoes(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, a.node.exitGrace)
	defer cancel()
	select {
	case <-a.othersWell.Done(): // another rank may have passed the news on sooner
	case <-a.g.anyDeparted:
		if a.othersWell.Err() == nil { // it went before it could say that its work had ended
			return true
		}
	case <-ctx.Done():
		return false
	}
	select {
	case <-a.g.departed(a.failed):
		return true
	case <-ctx.Done():
		return false
	}
}
