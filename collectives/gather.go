package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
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

// AllGatherInto fills dst with every rank's src, end to end in rank order. The
// lengths may differ, and must add up to len(dst). src may be the rank's own
// part of dst.
func AllGatherInto[T Element](ctx context.Context, r *Rank, dst, src []T, opts ...Option) error {
	c, err := beginWith(r, round.AllGatherInto, src, opts)
	if err != nil {
		return err
	}
	c.Dst = elem.Bytes(dst)
	c.partition(c.Dst, c.Src)
	return r.do(ctx, c)
}

// Gather returns to the root a copy of every rank's src, by rank, and to the
// others nil. Lengths may differ. Only a rank left out of a [Quorum] has a nil part.
func Gather[T Element](ctx context.Context, r *Rank, src []T, root int, opts ...Option) ([][]T, error) {
	c, err := beginWith(r, round.Gather, src, opts)
	if err != nil {
		return nil, err
	}
	c.setRoot(r, root)
	c.Part = r.size
	parts, err := r.fetch(ctx, c)
	return typed[T](parts), err
}
