package collectives

import (
	"slices"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

const (
	// maxActorBytes is the most that the actor moves itself. Sharing out less
	// would take longer than doing it.
	maxActorBytes = 32 << 10
	// A chunk, over all ranks, is small enough for the cache and for an even
	// share, and large enough to hide the cost of claiming it.
	minChunkBytes   = 16 << 10
	maxChunkBytes   = 512 << 10
	chunksPerWorker = 2
	// chunkAlign, in elements, keeps chunks on whole vectors and cache lines.
	chunkAlign = 256

	maxSparePasses = 4
)

// A pass moves the data of one committed round. Its workers each begin with a
// segment of their own, which keeps a rank's share in the same core's cache from
// round to round, and then take what is left of the others'. So no worker is
// ever waited for.
type pass struct {
	moves.Plan
	actor    *groupActor
	chunk    int
	segments []segment

	unfinished atomic.Int64 // of the plan's length; whoever takes it to 0 ends the round
	holders    atomic.Int32 // whoever takes it to 0 recycles the pass
}

type segment struct {
	next atomic.Int64
	end  int
	_    [112]byte // keeps neighbours, and the lines fetched with them, apart
}

// Pass carries out a round that has committed, and all of whose calls are in this process.
func (a *groupActor) Pass(collective *moves.Collective, calls []*round.Call, last *round.Call) {
	small := &a.small
	small.Describe(collective, calls)
	if small.Bytes <= maxActorBytes {
		small.Run(0, small.Length)
		finishCalls(small)
		return
	}

	var p *pass
	select {
	case p = <-a.sparePasses:
	default:
		p = &pass{actor: a}
	}
	p.Plan, *small = *small, p.Plan
	p.divide(a.group.cores)
	a.group.busy.Add(1)
	p.assignWorkers(last)
}

// divide cuts the plan into chunks, and groups them into one segment for each worker.
func (p *pass) divide(cores int) {
	p.chunk = 1
	if p.Elementwise() {
		bytes := min(max(p.Bytes/(cores*chunksPerWorker), minChunkBytes), maxChunkBytes)
		p.chunk = (bytes/max(p.Bytes/p.Length, 1) + chunkAlign) / chunkAlign * chunkAlign
	}
	chunks := (p.Length + p.chunk - 1) / p.chunk
	workers := min(cores, chunks, len(p.Calls))
	p.segments = slices.Grow(p.segments[:0], workers)[:workers]
	for i := range p.segments {
		s := &p.segments[i]
		s.next.Store(int64(p.Length * i / workers / p.grain() * p.grain()))
		s.end = p.Length
		if i > 0 {
			p.segments[i-1].end = int(s.next.Load())
		}
	}
}

func (p *pass) grain() int { return min(p.chunk, chunkAlign) }

// assignWorkers finds a worker for each segment: the goroutines that wait for the
// round, and among them the one that came last, which is surely awake.
func (p *pass) assignWorkers(last *round.Call) {
	workers := len(p.segments)
	// The actor counts as a worker with one unit of work, so that the round
	// cannot end before all have been asked.
	p.unfinished.Store(int64(p.Length) + 1)
	p.holders.Store(int32(workers) + 1)

	others := workers
	if last != nil && ownerOf(last).hasWaiter() {
		others--
	}
	ownSegment := 0
	for _, rc := range p.Calls {
		c := ownerOf(rc)
		if !c.hasWaiter() || rc != last && others == 0 {
			continue
		}
		if rc != last {
			others--
		}
		c.pass, c.ownSegment = p, ownSegment
		c.signal.Post(helpWanted)
		ownSegment++
	}
	for ; ownSegment < workers; ownSegment++ {
		p.startWorker(ownSegment)
	}
	p.leave(1)
}

func (p *pass) startWorker(ownSegment int) { p.actor.group.background(func() { p.work(ownSegment) }) }

func (p *pass) work(ownSegment int) {
	moved := 0
	for i := range p.segments {
		s := &p.segments[(ownSegment+i)%len(p.segments)]
		for int(s.next.Load()) < s.end {
			hi := int(s.next.Add(int64(p.chunk)))
			if lo := hi - p.chunk; lo < s.end {
				hi = min(hi, s.end)
				p.Run(lo, hi)
				moved += hi - lo
			}
		}
	}
	p.leave(moved)
}

func (p *pass) leave(moved int) {
	if moved > 0 && p.unfinished.Add(-int64(moved)) == 0 {
		finishCalls(&p.Plan)
		p.actor.group.busy.Done()
	}
	if p.holders.Add(-1) == 0 {
		select {
		case p.actor.sparePasses <- p:
		default:
		}
	}
}

// finishCalls ends the round, and forgets the callers' buffers.
func finishCalls(p *moves.Plan) {
	for _, c := range p.Calls {
		ownerOf(c).finish(nil)
	}
	p.Reset()
}
