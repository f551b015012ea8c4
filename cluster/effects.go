package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
)

// effects carries out what the node's membership.Member decides, on its actor.
type effects Node

func (e *effects) Send(q membership.Request) { e.keeper.Send(q) }

func (e *effects) Lease(until time.Duration) {
	if was := time.Duration(e.leaseEnd.Swap(int64(until))); was <= (*Node)(e).now() {
		e.advance(func(*progress) {}) // wakes admit
	}
}

func (e *effects) Begin(view *membership.View, self int) {
	n := (*Node)(e)
	g, err := n.newGeneration(view, self)
	if err != nil {
		e.End(err)
		n.tell(func() { n.member.Goodbye(nil, err) })
		return
	}
	e.log.Info("generation began", "generation", view.Generation, "processes", len(view.Places), "rank", view.Places[self].First)
	n.showActors(view)
	if e.rolling {
		e.current.Store(g)
	}
	e.advance(func(p *progress) {
		if !e.rolling {
			p.open = nil // Regroup has closed it
		}
		p.latest, p.open = g, append(slices.Clip(p.open), g)
	})
	n.placeEarly()
	e.history.began(g)
}

func (e *effects) End(cause error) {
	if e.progress.Load().ended == nil {
		e.advance(func(p *progress) { p.ended = cause })
		e.history.note(Event{Kind: EventOut, Err: cause})
	}
}

func (e *effects) advance(change func(*progress)) {
	next := *e.progress.Load()
	next.superseded = make(chan struct{})
	change(&next)
	close(e.progress.Swap(&next).superseded)
}

// with skips f if the generation could not be made.
func (e *effects) with(number int, f func(*generation)) {
	if p := e.progress.Load(); p.ended == nil && p.find(number) != nil {
		f(p.find(number))
	}
}

func (e *effects) withEach(f func(*generation)) {
	if p := e.progress.Load(); p.ended == nil {
		for _, g := range p.open {
			f(g)
		}
	}
}

func (e *effects) Lost(number, process int, why error) {
	e.with(number, func(g *generation) {
		g.mesh.Lost(process, why)
		g.depart(process, true)
	})
}

func (e *effects) Left(number, process int, farewell []byte) {
	e.with(number, func(g *generation) {
		g.mesh.Left(process, farewell)
		g.depart(process, false)
	})
}

func (e *effects) Departed(who membership.Place, why error) {
	switch {
	case why == nil:
		e.log.Info("peer left", "peer", who.Rank, "addr", who.Addr)
	case errors.Is(why, errs.Blameless):
		e.log.Warn("keeper starved", "error", why)
	default:
		e.log.Warn("peer lost", "peer", who.Rank, "addr", who.Addr, "error", why)
	}
	e.actors.departed(who, why)
	e.history.departed(who, why)
}

func (e *effects) Rejected(why error) { e.refusals.Warn(e.log, "join refused", "error", why) }

func (e *effects) Fence(cause error) {
	e.log.Warn("rounds stopped", "error", cause)
	e.actors.fence(cause)
	e.withEach(func(g *generation) { g.mesh.Fence(cause) })
}

func (e *effects) Unwatched() { e.withEach(func(g *generation) { g.mesh.Unwatched() }) }

func (e *effects) Newcomers(count int) {
	if g := e.progress.Load().latest; g != nil {
		g.newcomers.Store(int32(count))
		e.history.note(Event{Kind: EventNewcomers, Count: count})
	}
}

func (e *effects) Superseded(number int) { e.with(number, (*Node)(e).release) }

func (e *effects) Overdue(number int) {
	e.log.Warn("generation let go by force", "generation", number, "duration", membership.HoldLimit)
}

// Retire lets the open rounds end first: the last holder may have finished one whose data
// is still on its way here.
func (e *effects) Retire(number int) {
	n := (*Node)(e)
	e.with(number, func(g *generation) {
		n.afterFinishing(g.mesh.AwaitRounds, func() {
			e.log.Debug("generation retired", "generation", number)
			over := fmt.Errorf("generation %d %w", number, errRetired)
			g.markRetired(over)
			e.retiring.Go(func() { g.close(context.Background(), over, over) })
			e.advance(func(p *progress) {
				p.open = slices.DeleteFunc(slices.Clone(p.open), func(other *generation) bool { return other == g })
			})
		})
	})
}

func (e *effects) Drained() { e.advance(func(p *progress) { p.takenOut = true }) }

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
