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

// broadcastStages passes segments down a binomial tree. A seat sends one while
// it receives the next.
func broadcastStages(j *moves.Job) {
	c, n := j.Call, j.Seats()
	place := (j.Seat - c.Root + n) % n
	reach := place & -place
	rest := c.Dst
	if place == 0 {
		rest, reach = c.Src, 1<<bits.Len(uint(n-1))
	}
	var held []byte
	for len(rest)+len(held) > 0 && j.Flush() {
		for distance := reach / 2; distance > 0; distance /= 2 {
			if place+distance < n {
				j.Send((j.Seat+distance)%n, held)
			}
		}
		size := min(len(rest), moves.SegmentBytes)
		held, rest = rest[:size], rest[size:]
		if place > 0 {
			j.Receive((j.Seat-reach+n)%n, held)
		}
	}
}
