package cluster

import (
	"cmp"
	"time"

	"github.com/troupe-engine/troupe/internal/membership"
)

// effects carries out what the node's membership.Member decides, on its actor.
type effects Node

func (e *effects) Send(q membership.Request) { e.keeper.Send(q) }
func (e *effects) Lease(until time.Duration) { e.leaseEnd.Store(int64(until)) }

func (e *effects) Begin(view *membership.View, self int) {
	n := (*Node)(e)
	g, err := n.newGeneration(view, self)
	if err != nil {
		e.End(err)
		n.tell(func() { n.member.Goodbye(nil, err) })
		return
	}
	e.engine.Logger().Info("generation began", "generation", view.Generation, "processes", len(view.Places), "rank", view.Places[self].First)
	e.advance(g, nil)
	n.placeEarly()
}

func (e *effects) End(cause error) {
	p := e.progress.Load()
	e.advance(p.latest, cmp.Or(p.ended, cause))
}

func (e *effects) advance(latest *generation, ended error) {
	close(e.progress.Swap(&progress{latest, ended, make(chan struct{})}).superseded)
}

// with skips f if the generation could not be made.
func (e *effects) with(f func(*generation)) {
	if p := e.progress.Load(); p.latest != nil && p.ended == nil {
		f(p.latest)
	}
}

func (e *effects) Lost(process int, why error) {
	e.engine.Logger().Warn("peer lost", "error", why)
	e.with(func(g *generation) {
		g.mesh.Lost(process, why)
		g.depart(process)
	})
}

func (e *effects) Left(process int, farewell []byte) {
	e.with(func(g *generation) {
		g.mesh.Left(process, farewell)
		g.depart(process)
	})
}

func (e *effects) Fence(cause error) {
	e.engine.Logger().Warn("rounds stopped", "error", cause)
	e.with(func(g *generation) { g.mesh.Fence(cause) })
}

func (e *effects) Unwatched() { e.with(func(g *generation) { g.mesh.Unwatched() }) }
func (e *effects) Newcomers(count int) {
	e.with(func(g *generation) { g.newcomers.Store(int32(count)) })
}

func (e *effects) Decided(b membership.Ballot, commit bool, err error) {
	for _, answer := range e.asks[b] {
		answer <- verdict{commit, err}
	}
	delete(e.asks, b)
}

func (e *effects) Status(awaited string, tooFew bool) {
	select {
	case e.status <- status{awaited, tooFew}:
	default:
	}
}
