package checkpoint

import (
	"context"
	"io"
	"iter"
	"sort"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

// Rank 0 broadcasts a range of the elements, and each rank sends what it has of it. So
// the store sets the pace, and may start again. An empty range says that the file is saved.

// size counts the elements' bytes.
func (p *plan) size() int64 {
	if len(p.tensors) == 0 {
		return 0
	}
	return p.tensors[len(p.tensors)-1].Offsets[1]
}

// within yields the tensors that meet a range, each with its part of that as its own positions.
func (p *plan) within(start, end int64) iter.Seq2[*planned, [2]int64] {
	return func(yield func(*planned, [2]int64) bool) {
		first := sort.Search(len(p.tensors), func(i int) bool { return p.tensors[i].Offsets[1] > start })
		for _, t := range p.tensors[first:] {
			if at := t.Offsets[0]; at >= end || !yield(t, [2]int64{max(start-at, 0), min(end-at, t.size())}) {
				return
			}
		}
	}
}

// held appends the bytes that this rank has of a range.
func (p *plan) held(to []byte, start, end int64) []byte {
	for t, part := range p.within(start, end) {
		b := t.bands[p.rank.ID()]
		to = append(to, t.own[b.before(part[0]):b.before(part[1])]...)
	}
	return to
}

func (p *plan) follow(ctx context.Context) error {
	var held []byte
	for asked := make([]int64, 2); ; {
		if err := awaitFirst(ctx, p.rank, asked); err != nil || asked[0] == asked[1] {
			return err
		}
		if held = p.held(held[:0], asked[0], asked[1]); len(held) == 0 {
			continue
		}
		if err := collectives.Send(ctx, p.rank, held, 0); err != nil {
			return err
		}
	}
}

func (p *plan) lead(ctx context.Context, write func(content) error) error {
	g := &gathering{ctx: ctx, plan: p}
	g.Rewind()
	err := write(g)
	g.mu.Lock()
	g.over = true
	g.mu.Unlock()
	if err != nil {
		return err
	}
	return collectives.Broadcast(ctx, p.rank, make([]int64, 2), 0)
}

// A gathering is the content of a file whose elements are on many ranks.
type gathering struct {
	ctx  context.Context
	plan *plan

	mu             sync.Mutex // since a store may read on goroutines of its own
	over           bool
	failure        error  // after which the ranks are out of step
	current        []byte // what is left of the head, or of buffer
	next           int64  // the first byte of the elements that is yet to be gathered
	buffer, byRank []byte
}

func (g *gathering) Size() int64 { return int64(len(g.plan.head)) + g.plan.size() }

func (g *gathering) Rewind() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.current, g.next = g.plan.head, 0
}

func (g *gathering) unread() int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return int64(len(g.current)) + g.plan.size() - g.next
}

func (g *gathering) Read(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch err := errs.FromContext(g.ctx); {
	case err != nil:
		return 0, err
	case g.over:
		return 0, errs.New(errs.FailedPrecondition, "the save has ended")
	case g.failure != nil || len(g.current) > 0:
	case g.next == g.plan.size():
		return 0, io.EOF
	default:
		g.failure = g.gather(g.next, min(g.next+chunk, g.plan.size()))
	}
	if g.failure != nil {
		return 0, g.failure
	}
	n := copy(p, g.current)
	g.current = g.current[n:]
	return n, nil
}

func (g *gathering) gather(start, end int64) error {
	if err := collectives.Broadcast(g.ctx, g.plan.rank, []int64{start, end}, 0); err != nil {
		return err
	}
	if size := min(chunk, g.plan.size()); g.buffer == nil {
		g.buffer, g.byRank = make([]byte, size), make([]byte, size)
	}
	parts, err := g.receive(start, end)
	if err != nil {
		return err
	}
	for t, part := range g.plan.within(start, end) {
		data := g.buffer[t.Offsets[0]+part[0]-start:][:part[1]-part[0]]
		for rank, b := range t.bands {
			parts[rank] = b.fill(data, part[0], parts[rank])
		}
	}
	g.current, g.next = g.buffer[:end-start], end
	return nil
}

const ranksAtATime = 16

// receive returns each rank's bytes of a range. A Gather would leave as much garbage as
// the file is long.
func (g *gathering) receive(start, end int64) ([][]byte, error) {
	r := g.plan.rank
	sizes := make([]int64, r.Size())
	for t, part := range g.plan.within(start, end) {
		for rank, b := range t.bands {
			sizes[rank] += b.before(part[1]) - b.before(part[0])
		}
	}
	parts, free := make([][]byte, r.Size()), g.byRank
	receiving, ctx := errgroup.WithContext(g.ctx)
	receiving.SetLimit(ranksAtATime)
	for rank, size := range sizes {
		if parts[rank], free = free[:size], free[size:]; rank == 0 {
			g.plan.held(parts[0][:0], start, end)
		} else if size > 0 {
			receiving.Go(func() error {
				_, err := collectives.ReceiveInto(ctx, r, parts[rank], rank)
				return err
			})
		}
	}
	return parts, receiving.Wait()
}
