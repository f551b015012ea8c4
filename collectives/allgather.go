package collectives

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// AllGather returns a copy of every rank's src, by rank. Lengths may differ.
func AllGather[T Element](ctx context.Context, r *Rank, src []T, opts ...Option) ([][]T, error) {
	c, err := beginWith(r, round.AllGather, src, opts)
	if err != nil {
		return nil, err
	}
	parts, err := r.fetch(ctx, c)
	return typed[T](parts), err
}

var _ = define(round.AllGather, definition{
	Collective:      allGatherMoves,
	describeReplica: func(*call, int, int) {}, // any Src will do
})

var allGatherMoves = moves.Collective{
	Collect:     func(p *moves.Pass, _ int) ([][]byte, []int) { return slices.Clone(p.Srcs), p.Tags() },
	CollectsAll: true,

	Inline: moves.InlineJoined,
	Unpack: moves.UnpackParts,
	Stages: func(j *moves.Job) {
		if j.AllocateParts() {
			gatherByDoubling(j, j.Call.Got)
		}
	},
}

// gatherByDoubling fills in parts, which is by seat. Each of its log n stages
// doubles the number of parts that a seat has.
func gatherByDoubling(j *moves.Job, parts [][]byte) {
	n := j.Seats()
	for have := 1; have < n && j.Flush(); have *= 2 {
		for i := range min(have, n-have) {
			part := parts[(j.Seat+i)%n]
			if i == 0 {
				part = j.Call.Src
			}
			j.Send((j.Seat-have+n)%n, part)
			j.Receive((j.Seat+have)%n, parts[(j.Seat+have+i)%n])
		}
	}
	if j.Flush() {
		elem.Copy(parts[j.Seat], j.Call.Src)
	}
}
