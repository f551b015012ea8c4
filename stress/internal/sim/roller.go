package sim

import (
	"reflect"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/membership"
)

// A roller is a process of a rolling job, and the membership.Effects of its member.
type roller struct {
	*process
	open  []*node       // oldest first
	holds map[*node]int // one for each request, and one more until it is superseded

	steady   bool    // no fault is injected into it, so that a quorum is always up
	replaces *roller // which drains once this one is in
	leaving  bool    // it has been told to drain, or is being replaced
	hasHeld  bool
}

func (p *roller) Begin(view *membership.View, self int) {
	s := p.sim
	g := s.generations[view.Generation-1]
	if !reflect.DeepEqual(view, g.view) {
		s.Failf("two processes have different views of one generation: %v and %v", view, g.view)
	}
	p.node = g.nodes[self]
	p.open, p.holds[p.node] = append(p.open, p.node), 1
	if len(p.open) > membership.MaxOpen {
		s.Failf("process %d has %d generations open", p.ID, len(p.open))
	}
	p.node.start()
	if old := p.replaces; old != nil {
		p.replaces = nil
		old.after(s.delay(), old.drain)
	}
}

func (p *roller) nodeIn(generation int) *node {
	return p.open[slices.IndexFunc(p.open, func(n *node) bool { return n.view.Generation == generation })]
}

// tellNode passes on news as a message to the group's actor.
func (p *roller) tellNode(n *node, news func()) { p.after(0, func() { n.do(news) }) }

func (p *roller) Lost(generation, peer int, why error) {
	n := p.nodeIn(generation)
	p.tellNode(n, func() { n.link(peer).lost(why) })
}

func (p *roller) Left(generation, peer int, farewell []byte) {
	n := p.nodeIn(generation)
	p.tellNode(n, func() { n.link(peer).expectGoodbye(farewell) })
}

func (p *roller) Unwatched() {
	for _, n := range p.open {
		p.tellNode(n, n.goUnwatched)
	}
}

func (p *roller) Fence(cause error) {
	for _, n := range p.open {
		n.do(func() { n.net.Fence(cause) })
	}
}

func (p *roller) Superseded(generation int) { p.release(p.nodeIn(generation)) }

func (p *roller) release(n *node) {
	if p.holds[n]--; p.holds[n] == 0 {
		p.soon(func() { p.member.Release(n.view.Generation) })
	}
}

func (p *roller) Overdue(generation int) {
	p.sim.Failf("process %d has held generation %d for %v", p.ID, generation, membership.HoldLimit)
}

func (p *roller) Retire(generation int) {
	n := p.nodeIn(generation)
	if p.holds[n] > 0 && !p.closing { // one that closes hears of no newer generation
		p.sim.Failf("generation %d retires while process %d holds it", generation, p.ID)
	}
	p.open = slices.DeleteFunc(p.open, func(other *node) bool { return other == n })
	p.soon(func() { n.close(func() {}) })
}

func (p *roller) drain() {
	p.sim.note("process %d drains", p.ID)
	p.leaving = true
	p.member.Drain(p.now())
}

func (p *roller) Drained() {
	if len(p.open) > 0 {
		p.sim.Failf("process %d is drained, and has %d generations open", p.ID, len(p.open))
	}
	p.soon(p.close)
}

func (p *roller) End(cause error) {
	p.noteEnd(cause)
	p.soon(p.close)
}

func (p *roller) close() {
	if p.closing {
		return
	}
	p.closing = true
	p.sim.note("process %d closes", p.ID)
	p.member.Close()
	farewells := map[int][]byte{}
	for _, n := range p.open {
		n.close(func() {})
		farewells[n.view.Generation] = n.farewell
	}
	p.after(p.sim.delay(), func() { p.sayGoodbye(farewells) })
}

// wasSlow reports whether a fault has held the process up since the given time.
func (p *roller) wasSlow(since time.Duration) bool {
	return max(p.thawsAt, p.healsAt, p.troubledUntil) > max(since, 0)
}
