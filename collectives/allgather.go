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
	Shared: func(j *moves.Job) {
		if j.AllocateParts() {
			j.GatherShared(j.Call.Got)
		}
	},
}

// gatherByDoubling fills in parts, which is by seat: first between the hosts, and then
// within each.
func gatherByDoubling(j *moves.Job, parts [][]byte) {
	within, between := j.Lines(j.PerHost)
	own := parts[j.Seat]
	parts[j.Seat] = j.Call.Src
	double(j, between, func(seat int, move func([]byte)) { move(parts[seat]) })
	double(j, within, func(seat int, move func([]byte)) {
		for seat %= j.PerHost; seat < len(parts); seat += j.PerHost {
			move(parts[seat])
		}
	})
	if parts[j.Seat] = own; j.Flush() {
		elem.Copy(own, j.Call.Src)
	}
}

// double gives each seat of l what all of them hold, which partsOf lists. Each of its
// log n stages doubles what a seat has.
func double(j *moves.Job, l moves.Line, partsOf func(seat int, move func([]byte))) {
	for have := 1; have < l.Len && j.Flush(); have *= 2 {
		for i := range min(have, l.Len-have) {
			partsOf(l.Seat(l.Own+i), func(part []byte) { j.Send(l.Seat(l.Own-have), part) })
			partsOf(l.Seat(l.Own+have+i), func(part []byte) { j.Receive(l.Seat(l.Own+have), part) })
		}
	}
}
