package collectives

import (
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A plan is the data movement of one round in one process, as a range that can be
// cut anywhere: of elements for a collective that has a Pass, and of seats for one
// that has Collect.
type plan struct {
	moves.Pass
	collective *moves.Collective
	calls      []*round.Call

	length int
	bytes  int // roughly how many are moved in all
}

// partBytes is what handling one collected part costs, in bytes that could be copied.
const partBytes = 256

func (p *plan) elementwise() bool { return p.collective.Pass != nil }

func (p *plan) describe(collective *moves.Collective, calls []*round.Call) {
	first := calls[0]
	p.collective, p.Elem, p.Op = collective, first.Elem, first.Op
	p.calls = append(p.calls, calls...)
	end := 0
	for seat, c := range calls {
		p.Dsts, p.Srcs = append(p.Dsts, c.Dst), append(p.Srcs, c.Src)
		if c.Rank == c.Root {
			p.Root = seat
		}
		if c.Kind.Partitioned() {
			end += c.Part
			p.Ends = append(p.Ends, end)
		}
	}
	if p.elementwise() {
		p.length, p.bytes = first.Len, first.Len*p.Elem.Size()*len(calls)
		return
	}
	p.length, p.bytes = len(calls), 0
	for _, c := range calls {
		p.Members = append(p.Members, moves.Member{Rank: c.Rank, Part: c.Part, Tag: c.Tag, Parts: c.Parts})
		p.bytes += len(c.Src) + partBytes
		for _, part := range c.Parts {
			p.bytes += len(part) + partBytes
		}
	}
	if collective.CollectsAll {
		p.bytes *= len(calls)
	}
}

// run does the part [lo,hi) of the plan.
func (p *plan) run(lo, hi int) {
	if p.elementwise() {
		p.collective.Pass(&p.Pass, lo, hi)
		return
	}
	for seat := lo; seat < hi; seat++ {
		c := p.calls[seat]
		c.Got, c.Tags = p.collective.Collect(&p.Pass, seat)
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

// finishCalls ends the round, and forgets the callers' buffers.
func (p *plan) finishCalls() {
	for _, c := range p.calls {
		ownerOf(c).finish(nil)
	}
	clear(p.calls)
	p.calls = p.calls[:0]
	p.Reset()
}
