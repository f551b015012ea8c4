package collectives

import (
	"context"
	"math/bits"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Broadcast copies the root's buf into every other rank's.
func Broadcast[T Element](ctx context.Context, r *Rank, buf []T, root int, opts ...Option) error {
	c, err := beginWith[T](r, round.Broadcast, nil, opts)
	if err != nil {
		return err
	}
	c.Dst = elem.Bytes(buf)
	describeBroadcast(c, root, r.size)
	return r.do(ctx, c)
}

var _ = define(round.Broadcast, definition{
	Collective: moves.Collective{
		Pass: func(p *moves.Pass, lo, hi int) {
			size := p.Elem.Size()
			for seat, dst := range p.Dsts {
				if seat != p.Root {
					elem.Copy(dst[lo*size:], p.Srcs[p.Root][lo*size:hi*size])
				}
			}
		},

		Inline: moves.InlineFromOne,
		Unpack: func(c *round.Call, p moves.Payload) { elem.Copy(c.Dst, p.Data) },
		Stages: broadcastStages,
		Shared: broadcastShared,
	},
	describeReplica: describeBroadcast,
})

// describeBroadcast takes a call whose one buffer is its Dst. The root's is only
// read, so there it becomes the Src.
func describeBroadcast(c *call, root, size int) {
	c.Len = len(c.Dst) / c.Elem.Size()
	c.setRoot(root, size)
	if c.Rank == root {
		c.Src, c.Dst = c.Dst, nil
	}
}

// broadcastStages passes segments down a tree to one seat of each host, and down another
// within it. A seat sends one segment while it receives the next.
func broadcastStages(j *moves.Job) {
	c := j.Call
	within, between := j.Lines(j.PerHost)
	parent, children := binomialTree(within, c.Root%j.PerHost)
	if parent == j.Seat {
		var hosts []int
		parent, hosts = binomialTree(between, c.Root/j.PerHost)
		children = append(hosts, children...)
	}
	rest := c.Dst
	if j.Seat == c.Root {
		rest = c.Src
	}
	var held []byte
	for len(rest)+len(held) > 0 && j.Flush() {
		for _, child := range children {
			j.Send(child, held)
		}
		size := min(len(rest), moves.SegmentBytes)
		held, rest = rest[:size], rest[size:]
		if j.Seat != c.Root {
			j.Receive(parent, held)
		}
	}
}

// binomialTree returns the seats around a job's own, in a tree over l whose root is the
// root-th seat of l. The root is its own parent.
func binomialTree(l moves.Line, root int) (parent int, children []int) {
	place := (l.Own - root + l.Len) % l.Len
	reach := place & -place
	if parent = l.Seat(l.Own - reach); place == 0 {
		reach = 1 << bits.Len(uint(l.Len-1))
	}
	for distance := reach / 2; distance > 0; distance /= 2 {
		if place+distance < l.Len {
			children = append(children, l.Seat(l.Own+distance))
		}
	}
	return parent, children
}

// broadcastShared has the root fill one slot while the others copy the one before.
func broadcastShared(j *moves.Job) {
	c, n := j.Call, j.Boards.SlotBytes()
	for at := 0; at < c.Len*c.Elem.Size(); at += n {
		copy(j.Boards.Next(), moves.Window(c.Src, at, n))
		if !j.Meet() {
			return
		}
		copy(moves.Window(c.Dst, at, n), j.Boards.Shown(c.Root))
	}
}
