package moves

import (
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A Plan is the data movement of one round in one process, as a range that can be
// cut anywhere: of elements for a collective that has a Pass, and of seats for one
// that has Collect.
type Plan struct {
	Calls  []*round.Call // by seat
	Length int           // of the range
	Bytes  int           // roughly how many are moved in all

	pass       Pass
	collective *Collective
}

// partBytes is what handling one collected part costs, in bytes that could be copied.
const partBytes = 256

// Elementwise reports whether the range is of elements.
func (p *Plan) Elementwise() bool { return p.collective.Pass != nil }

// Describe makes an empty plan that of calls, which are by seat.
func (p *Plan) Describe(collective *Collective, calls []*round.Call) {
	first := calls[0]
	p.collective, p.pass.Elem, p.pass.Op = collective, first.Elem, first.Op
	p.Calls = append(p.Calls, calls...)
	end := 0
	for seat, c := range calls {
		p.pass.Dsts, p.pass.Srcs = append(p.pass.Dsts, c.Dst), append(p.pass.Srcs, c.Src)
		if c.Rank == c.Root {
			p.pass.Root = seat
		}
		if c.Kind.Partitioned() {
			end += c.Part
			p.pass.Ends = append(p.pass.Ends, end)
		}
	}
	if p.Elementwise() {
		p.Length, p.Bytes = first.Len, first.Len*p.pass.Elem.Size()*len(calls)
		return
	}
	p.Length, p.Bytes = len(calls), 0
	for _, c := range calls {
		p.pass.Members = append(p.pass.Members, Member{Rank: c.Rank, Part: c.Part, Tag: c.Tag, Parts: c.Parts})
		p.Bytes += len(c.Src) + partBytes
		for _, part := range c.Parts {
			p.Bytes += len(part) + partBytes
		}
	}
	if collective.CollectsAll {
		p.Bytes *= len(calls)
	}
}

// Run does the part [lo,hi) of the plan.
func (p *Plan) Run(lo, hi int) {
	if p.Elementwise() {
		p.collective.Pass(&p.pass, lo, hi)
		return
	}
	for seat := lo; seat < hi; seat++ {
		c := p.Calls[seat]
		c.Got, c.Tags = p.collective.Collect(&p.pass, seat)
		copyParts(c.Got, c.Quorum > 0)
	}
}

// copyParts replaces parts by copies that share one allocation.
func copyParts(parts [][]byte, keepNil bool) {
	total := 0
	for _, part := range parts {
		total += len(part)
	}
	block := elem.Alloc(total)
	if block == nil {
		block = []byte{}
	}
	for i, part := range parts {
		if part != nil || !keepNil {
			n := copy(block, part)
			parts[i], block = block[:n:n], block[n:]
		}
	}
}

// Reset empties the plan, and keeps its lists' memory for another round.
func (p *Plan) Reset() {
	clear(p.Calls)
	p.Calls = p.Calls[:0]
	p.pass.Reset()
}
