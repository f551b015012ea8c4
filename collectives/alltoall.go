package collectives

import (
	"context"
	"encoding/binary"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// AllToAll sends parts[j] to rank j, and returns what each rank sent to r, by
// rank. Lengths may differ.
func AllToAll[T Element](ctx context.Context, r *Rank, parts [][]T, opts ...Option) ([][]T, error) {
	c, err := beginWith[T](r, round.AllToAll, nil, opts)
	if err != nil {
		return nil, err
	}
	c.Parts = untyped(parts)
	c.refuse(checkParts(len(parts), r.size))
	got, err := r.fetch(ctx, c)
	return typed[T](got), err
}

var _ = define(round.AllToAll, definition{
	Collective: moves.Collective{
		Collect: func(p *moves.Pass, seat int) ([][]byte, []int) {
			parts := make([][]byte, len(p.Members))
			for i := range parts {
				parts[i] = p.Members[i].Parts[seat]
			}
			return parts, p.Tags()
		},
		Stages: func(j *moves.Job) { exchangeParts(j, func(int) bool { return true }) },
	},
	describeReplica: func(c *call, _, size int) { c.refuse(checkParts(len(c.Parts), size)) },
})

// exchangeParts sends Parts[i] to seat i, from every seat that sends. The lengths
// go first, pair by pair, since in the records there would be n² of them. It
// reports whether the call has its Got.
func exchangeParts(j *moves.Job, sends func(seat int) bool) bool {
	const lengthBytes = 8
	c, n := j.Call, j.Seats()
	lengths := j.Scratch(2 * n * lengthBytes)
	for seat := range j.Others {
		if sends(j.Seat) {
			j.Send(seat, binary.LittleEndian.AppendUint64(lengths[seat*lengthBytes:][:0], uint64(len(c.Parts[seat]))))
		}
		if sends(seat) {
			j.Receive(seat, lengths[(n+seat)*lengthBytes:][:lengthBytes])
		}
	}
	if !j.Flush() {
		return false
	}
	for seat := range j.Records {
		length := uint64(0)
		if seat == j.Seat && sends(seat) {
			length = uint64(len(c.Parts[seat]))
		} else if sends(seat) {
			length = binary.LittleEndian.Uint64(lengths[(n+seat)*lengthBytes:])
		}
		if length >= moves.MaxBytes {
			j.Fail(errs.New(errs.ResourceExhausted, "a part of %d bytes is too large", length))
			return false
		}
		j.Records[seat].Bytes = int(length)
	}
	if !j.AllocateParts() {
		return false
	}
	for seat := range j.Others {
		if sends(j.Seat) {
			j.Send(seat, c.Parts[seat])
		}
		j.Receive(seat, c.Got[seat])
	}
	if sends(j.Seat) {
		copy(c.Got[j.Seat], c.Parts[j.Seat])
	}
	return true
}
