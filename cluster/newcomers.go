package cluster

import (
	"cmp"
	"context"
	"sync"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

// ErrNewcomers is unavailable: processes wait for [Node.Regroup] to let them in.
var ErrNewcomers = errs.Newcomers

const newcomersKey = "troupe.cluster.CheckNewcomers"

// CheckNewcomers returns [ErrNewcomers] if any process waits to be let in. It is
// a collective with a key of its own, so all get that answer at the same step.
// Each process calls it once, however many ranks it holds. In a rolling job it
// is a failed precondition.
func (n *Node) CheckNewcomers(ctx context.Context) error {
	if !n.usable() {
		return errNoNode
	}
	if n.rolling {
		return errRolling
	}
	g := n.current.Load()
	// This is no Run, whose end every rank announces to every other: n² messages
	// at each step.
	ranks := g.ranks()
	waiting, failures := make([]bool, len(ranks)), make([]error, len(ranks))
	ask := func(i int) {
		heard := []bool{g.newcomers.Load() > 0}
		failures[i] = collectives.AllReduce(ctx, ranks[i], waiting[i:i+1], heard, collectives.Any, collectives.Key(newcomersKey))
	}
	var others sync.WaitGroup
	for i := 1; i < len(ranks); i++ {
		others.Go(func() { ask(i) })
	}
	ask(0)
	others.Wait()
	switch err := cmp.Or(failures...); {
	case err != nil:
		return err
	case waiting[0]:
		return ErrNewcomers
	}
	g.advanced.Store(true)
	return nil
}
