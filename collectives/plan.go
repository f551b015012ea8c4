package collectives

import (
	"sort"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A plan is the data movement of one round, as a range that can be cut anywhere:
// of elements where the results go into the callers' buffers, and otherwise of
// the calls that results are allocated for. Nothing is staged.
type plan struct {
	kind  round.Kind
	elem  elem.Type
	op    elem.Op
	calls []*round.Call

	elementwise bool
	length      int
	bytes       int // roughly how many are moved in all

	dsts, srcs [][]byte
	ends       []int // of each rank's part, in a partitioned round
	root       *round.Call
}

func (p *plan) describe(calls []*round.Call) {
	first := calls[0]
	p.kind, p.elem, p.op = first.Kind, first.Elem, first.Op
	p.calls = append(p.calls, calls...)
	switch p.kind {
	case round.Gather, round.AllGather, round.Scatter, round.AllToAll, round.Transfer:
		p.describeDeliveries()
		return
	}
	p.elementwise, p.length = true, first.Len
	p.bytes = first.Len * p.elem.Size() * len(calls)
	end := 0
	for _, c := range calls {
		switch {
		case p.kind == round.Broadcast && c.Rank == c.Root:
			p.srcs = append(p.srcs, c.Dst)
		case p.kind == round.Broadcast:
			p.dsts = append(p.dsts, c.Dst)
		case p.kind == round.Reduce && c.Rank != c.Root:
			p.srcs = append(p.srcs, c.Src)
		default:
			p.dsts, p.srcs = append(p.dsts, c.Dst), append(p.srcs, c.Src)
		}
		if p.kind.Partitioned() {
			end += c.Part
			p.ends = append(p.ends, end)
		}
	}
}

// deliveryBytes is what handling one part costs, in bytes that could be copied.
const deliveryBytes = 256

func (p *plan) describeDeliveries() {
	p.elementwise, p.length, p.bytes = false, len(p.calls), 0
	for _, c := range p.calls {
		if c.Rank == c.Root {
			p.root = c
		}
		p.bytes += len(c.Src) + deliveryBytes
		for _, part := range c.Parts {
			p.bytes += len(part) + deliveryBytes
		}
	}
	if p.kind == round.AllGather {
		p.bytes *= len(p.calls)
	}
}

// run does the part [lo,hi) of the plan. scratch is the worker's own.
func (p *plan) run(lo, hi int, scratch *[][]byte) {
	size := p.elem.Size()
	switch p.kind {
	case round.AllReduce, round.Reduce, round.Agree:
		kernels.Reduce(p.elem, p.op, p.dsts, p.srcs, lo, hi)
	case round.Scan:
		kernels.Scan(p.elem, p.op, p.dsts, p.srcs, lo, hi)
	case round.Broadcast:
		spread(p.dsts, lo*size, p.srcs[0][lo*size:hi*size])
	case round.ReduceScatter, round.AllGatherInto:
		for owner := sort.SearchInts(p.ends, lo+1); lo < hi; owner++ {
			start, stop := p.ends[owner]-p.calls[owner].Part, min(p.ends[owner], hi)
			if p.kind == round.AllGatherInto {
				spread(p.dsts, lo*size, p.srcs[owner][(lo-start)*size:(stop-start)*size])
			} else if lo < stop {
				p.reducePart(owner, start, lo, stop, scratch)
			}
			lo = stop
		}
	default:
		for seat := lo; seat < hi; seat++ {
			p.deliver(seat)
		}
	}
}

func spread(dsts [][]byte, offset int, src []byte) {
	for _, dst := range dsts {
		elem.Copy(dst[offset:], src)
	}
}

// reducePart reduces [lo,hi) of the whole into the part that begins at start.
func (p *plan) reducePart(owner, start, lo, hi int, scratch *[][]byte) {
	srcs := (*scratch)[:0]
	for _, src := range p.srcs {
		srcs = append(srcs, src[start*p.elem.Size():])
	}
	kernels.Reduce(p.elem, p.op, p.dsts[owner:owner+1], srcs, lo-start, hi-start)
	clear(srcs)
	*scratch = srcs
}

// deliver gives one call a copy of what is sent to it.
func (p *plan) deliver(seat int) {
	c := p.calls[seat]
	switch {
	case p.kind == round.Transfer && seat == round.ReceiverSeat:
		c.Got = [][]byte{p.calls[round.SenderSeat].Src}
	case p.kind == round.Scatter:
		c.Got = [][]byte{p.root.Parts[seat]}
	case p.kind == round.Gather && c == p.root:
		c.Got = make([][]byte, c.Part) // a quorum may have fewer calls than ranks
		for _, sender := range p.calls {
			c.Got[sender.Rank] = present(sender.Src)
		}
	case p.kind == round.AllGather, p.kind == round.AllToAll:
		c.Got, c.Tags = make([][]byte, len(p.calls)), make([]int, len(p.calls))
		for i, sender := range p.calls {
			c.Got[i], c.Tags[i] = sender.Src, sender.Tag
			if p.kind == round.AllToAll {
				c.Got[i] = sender.Parts[seat]
			}
		}
	}
	detach(c.Got, p.kind == round.Gather)
}

func present(part []byte) []byte {
	if part == nil {
		return []byte{}
	}
	return part
}

// detach replaces parts by copies that share one allocation.
func detach(parts [][]byte, keepNil bool) {
	total := 0
	for _, part := range parts {
		total += len(part)
	}
	block := present(elem.Alloc(total))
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
	clear(p.dsts)
	clear(p.srcs)
	p.calls, p.dsts, p.srcs, p.ends, p.root = p.calls[:0], p.dsts[:0], p.srcs[:0], p.ends[:0], nil
}
