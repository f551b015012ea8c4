package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

// maxFruitless is how many generations in a row may end with nothing gained.
const maxFruitless = 10

var errNewcomers = errs.New(errs.Unavailable, "newcomers are waiting for the next generation")

// Elastic runs work to its end, however the job's processes come and go. Every
// process calls it. When work fails with collectives.ErrPeerLost, Elastic
// regroups and calls it again. Any other error ends it.
//
// So work starts by agreeing on the state, as with checkpoint.Share, and takes
// a new [Node.Rank] or [Node.Stream]. It may be called again after it has
// finished, if another process had not. Its context ends when it returns.
//
// At points where all processes can stop, work calls admit, which is a
// collective, and returns its error. That lets newcomers in.
//
// Elastic gives up after 10 generations in a row in which no process came or
// went and no call of admit succeeded.
func (n *Node) Elastic(ctx context.Context, work func(ctx context.Context, admit func() error) error) error {
	if !n.usable() {
		return errNoNode
	}
	if err := checkContext(ctx); err != nil {
		return err
	}
	if work == nil {
		return errs.Invalid("the work is nil")
	}
	for fruitless := 0; ; {
		size := n.Rank().Size()
		advanced, err := n.attempt(ctx, work)
		finished := err == nil
		if finished { // nobody leaves while another may still need the state
			err = n.Run(ctx, func(ctx context.Context, r *collectives.Rank) error { return collectives.Barrier(ctx, r) })
		}
		if !errors.Is(err, collectives.ErrPeerLost) && !errors.Is(err, errNewcomers) {
			return err
		}
		if _, regroupErr := n.Regroup(ctx); regroupErr != nil && finished {
			return nil // those who passed the barrier have closed the job
		} else if regroupErr != nil {
			return errors.Join(err, regroupErr)
		}
		if m := n.Membership(); advanced || m.Survivors != size || len(m.Previous) != size {
			fruitless = 0
		} else if fruitless++; fruitless == maxFruitless {
			return fmt.Errorf("%d generations in a row made no progress: %w", maxFruitless, err)
		}
	}
}

// attempt calls work once, and reports whether a call of admit succeeded.
func (n *Node) attempt(ctx context.Context, work func(context.Context, func() error) error) (advanced bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() { cancel(err) }()
	var passed atomic.Bool
	err = work(ctx, func() error {
		switch waiting, err := n.countNewcomers(ctx); {
		case err != nil:
			return err
		case waiting > 0:
			return errNewcomers
		}
		passed.Store(true)
		return nil
	})
	return passed.Load(), err
}

// countNewcomers is Newcomers for all of this process's ranks. It is no Run,
// whose end every rank announces to every other: n² messages at each step.
func (n *Node) countNewcomers(ctx context.Context) (waiting int, err error) {
	g := n.current.Load()
	place := g.view.Places[g.self]
	failures := make([]error, place.Local)
	var others sync.WaitGroup
	for i := 1; i < place.Local; i++ {
		others.Go(func() { _, failures[i] = n.Newcomers(ctx, g.group.Rank(place.First+i)) })
	}
	waiting, failures[0] = n.Newcomers(ctx, g.rank())
	others.Wait()
	return waiting, cmp.Or(failures...)
}
