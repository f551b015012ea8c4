package membership

import (
	"fmt"
	"slices"
)

// MaxOpen is how many generations of a rolling job can be open at once.
const MaxOpen = 8

// An openGeneration is a generation of a rolling job that has not retired.
type openGeneration struct {
	Number  int
	IDs     []ID // as in its View
	Holders []ID // the live members that have not released it
}

// among lists the live members whose ids are given.
func (r *Roster) among(ids []ID) []*participant {
	wanted := make(map[ID]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	return slices.DeleteFunc(slices.Clone(r.Members), func(s *participant) bool { return !s.live() || !wanted[s.ID] })
}

func (r *Roster) tellAll(g *openGeneration, n Notice) {
	n.Generation = g.Number
	for _, s := range r.among(g.IDs) {
		r.tell(s.ID, n)
	}
}

func (r *Roster) open(view *View) {
	g := &openGeneration{Number: view.Generation}
	for _, p := range view.Places {
		g.IDs = append(g.IDs, p.ID)
	}
	g.Holders = slices.Clone(g.IDs)
	r.Open, r.Outdated = append(r.Open, g), false
	// The new generation has connections of its own.
	r.Challenges = slices.DeleteFunc(r.Challenges, func(d challenge) bool { return d.Why != "" })
}

func (g *openGeneration) release(id ID) {
	g.Holders = slices.DeleteFunc(g.Holders, func(holder ID) bool { return holder == id })
}

func (r *Roster) release(s *participant, generation int) {
	for _, g := range r.Open {
		if g.Number == generation {
			g.release(s.ID)
		}
	}
}

func (r *Roster) drain(s *participant) {
	if r.Rolling && s.State == active {
		s.State, r.Outdated = draining, true
		r.announce(s, Notice{})
	}
}

// takeOut tells each open generation that has s of its end.
func (r *Roster) takeOut(s *participant, news Notice, farewells map[int][]byte) {
	for _, g := range r.Open {
		if news.Peer = slices.Index(g.IDs, s.ID); news.Peer >= 0 {
			news.Farewell = farewells[g.Number]
			g.release(s.ID)
			r.tellAll(g, news)
		}
	}
}

// retire ends the generations that nobody holds, and the drains that waited for them.
func (r *Roster) retire() {
	r.makeRoom()
	r.Open = slices.DeleteFunc(r.Open, func(g *openGeneration) bool {
		if len(g.Holders) == 0 {
			r.tellAll(g, Notice{Kind: Retired})
		}
		return len(g.Holders) == 0
	})
	for _, s := range r.Members {
		if s.State == draining && r.oldestWith(s.ID) == nil {
			s.State = drained
			r.tell(s.ID, Notice{Kind: Drained})
		}
	}
}

// makeRoom keeps a frozen process, which releases nothing, from stopping every change. One
// that has never held a generation is waited for only in case its first Hold has just begun.
func (r *Roster) makeRoom() {
	if len(r.Open) < MaxOpen || slices.ContainsFunc(r.Open, func(g *openGeneration) bool { return len(g.Holders) == 0 }) {
		return
	}
	for _, g := range r.Open[:MaxOpen-1] {
		if !slices.ContainsFunc(r.among(g.Holders), func(s *participant) bool { return s.Holds }) {
			g.Holders = nil
			return
		}
	}
}

func (r *Roster) oldestWith(id ID) *openGeneration {
	for _, g := range r.Open {
		if slices.Contains(g.IDs, id) {
			return g
		}
	}
	return nil
}

// rollingObstacle is obstacle for a rolling job that has started.
func (r *Roster) rollingObstacle(newcomers int) (describe func() string) {
	needed := newcomers > 0 || r.Outdated && slices.ContainsFunc(r.Members, func(s *participant) bool { return s.State == active })
	switch {
	case !needed:
		return func() string { return "" }
	case len(r.Open) >= MaxOpen:
		return func() string { return fmt.Sprintf("%s, since %d are open", r.awaitedBy(r.Open[0]), len(r.Open)) }
	}
	return nil
}

func (r *Roster) awaitedBy(g *openGeneration) string {
	return fmt.Sprintf("%s to let go of generation %d", listProcesses(r.among(g.Holders)), g.Number)
}
