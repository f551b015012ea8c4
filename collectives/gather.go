package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Gather returns to the root a copy of every rank's src, by rank, and to the
// others nil. Lengths may differ. Only a rank left out of a [Quorum] has a nil part.
func Gather[T Element](ctx context.Context, r *Rank, src []T, root int, opts ...Option) ([][]T, error) {
	c, err := beginWith(r, round.Gather, src, opts)
	if err != nil {
		return nil, err
	}
	c.setRoot(root, r.size)
	c.Part = r.size
	parts, err := r.fetch(ctx, c)
	return typed[T](parts), err
}

var _ = define(round.Gather, definition{Collective: gatherMoves})

var gatherMoves = moves.Collective{
	Collect: func(p *moves.Pass, seat int) (parts [][]byte, _ []int) {
		if seat != p.Root {
			return nil, nil
		}
		parts = make([][]byte, p.Members[seat].Part) // a quorum may have fewer seats than ranks
		for i, m := range p.Members {
			if parts[m.Rank] = p.Srcs[i]; p.Srcs[i] == nil {
				parts[m.Rank] = []byte{} // nil would mean left out
			}
		}
		return parts, nil
	},

	Inline: moves.InlineJoined,
	Unpack: func(c *round.Call, p moves.Payload) {
		if c.Rank == c.Root {
			moves.UnpackParts(c, p)
		}
	},
	Stages: func(j *moves.Job) { gatherAt(j, j.Call.Root) },
}

// gatherAt sends every Src straight to the seat root.
func gatherAt(j *moves.Job, root int) {
	c := j.Call
	if j.Seat != root {
		j.Send(root, c.Src)
		return
	}
	if !j.AllocateParts() {
		return
	}
	copy(c.Got[root], c.Src)
	for seat := range j.Others {
		j.Receive(seat, c.Got[seat])
	}
}
