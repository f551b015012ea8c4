package cluster

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

// Regroup ends this process's rounds, and returns its rank in the next
// generation. That begins when every process has called Regroup or been lost,
// and with the newcomers there are at least MinSize. Survivors keep their order
// and come first. The old generation's ranks fail from then on.
//
// Without a deadline, ctx gets one of 5 minutes. If it ends, the request stands,
// and calling again goes on waiting. Any other error but a second Regroup at
// the same time is final. In a rolling job it is a failed precondition.
func (n *Node) Regroup(ctx context.Context) (*collectives.Rank, error) {
	g, err := n.regroup(ctx, false)
	if err != nil {
		return nil, err
	}
	return g.rank(), nil
}

// regroupPatiently is Regroup with no deadline of its own while it waits for processes
// that run, or for a lease. The wait for newcomers keeps its limit.
func (n *Node) regroupPatiently(ctx context.Context) (*generation, error) {
	return n.regroup(ctx, true)
}

func (n *Node) regroup(ctx context.Context, patient bool) (_ *generation, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("regroup: %w", err)
		}
	}()
	if !n.usable() {
		return nil, errNoNode
	}
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	if n.rolling {
		return nil, errRolling
	}
	if n.open.Err() != nil {
		return nil, errNodeClosed
	}
	if !n.regrouping.CompareAndSwap(false, true) {
		return nil, errs.New(errs.FailedPrecondition, "another Regroup of this node is in progress")
	}
	defer n.regrouping.Store(false)
	bounded := ctx
	if !patient {
		var cancel func()
		bounded, cancel = n.bound(ctx)
		defer cancel()
	}

	// A process that has just thawed must learn that it is out before it leaves.
	n.call(func() { n.member.Tick(n.now()) })

	// An earlier call may have asked already, and even been answered since.
	old := n.current.Load()
	if p := n.progress.Load(); p.latest == old && p.ended == nil && !old.left {
		old.left = true
		n.call(n.member.Leave)
		over := errs.New(errs.FailedPrecondition, "generation %d is over: use the rank that Regroup returns", old.view.Generation)
		farewell := old.close(ctx, over, over)
		n.tell(func() { n.member.Ready(farewell) })
	}
	return n.await(bounded, "Regroup", old)
}

// await makes the generation after old the current one.
func (n *Node) await(ctx context.Context, call string, old *generation) (*generation, error) {
	p, err := n.wait(ctx, call, func(p *progress) bool { return p.latest != old })
	if err != nil {
		return nil, err
	}
	if !n.rolling { // or else the actor keeps it up to date
		n.current.Store(p.latest)
	}
	n.engine.Scheduler().Regrouped()
	return p.latest, nil
}

// Membership describes one generation of a job. It is the same in every process.
type Membership struct {
	// JobID is random, and lasts through the generations.
	JobID string
	// Generation is 1 when the job starts, and grows by 1 with each that follows.
	Generation int
	// Survivors is how many ranks were in the generation before. They come
	// first, so the ranks from Survivors on are new.
	Survivors int
	// Previous holds, for each rank, its rank in the generation before, or -1.
	Previous []int
}

// Membership describes the generation that Join or Regroup last gave this process.
func (n *Node) Membership() Membership {
	if !n.usable() {
		return Membership{}
	}
	view := n.current.Load().view
	m := Membership{JobID: view.Job.Hex(), Generation: view.Generation}
	for _, p := range view.Places {
		for i := range p.Local {
			if p.Was < 0 {
				m.Previous = append(m.Previous, -1)
			} else {
				m.Previous = append(m.Previous, p.Was+i)
				m.Survivors++
			}
		}
	}
	return m
}
