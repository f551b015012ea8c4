package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Broadcast copies the root's buf into every other rank's.
func Broadcast[T Element](ctx context.Context, r *Rank, buf []T, root int, opts ...Option) error {
	c, err := beginWith[T](r, round.Broadcast, nil, opts)
	if err != nil {
		return err
	}
	c.Dst, c.Len = elem.Bytes(buf), len(buf)
	c.setRoot(r, root)
	return r.do(ctx, c)
}

// Scatter returns to rank i a copy of the root's parts[i]. Lengths may differ.
// On other ranks parts is ignored, and may be nil.
func Scatter[T Element](ctx context.Context, r *Rank, parts [][]T, root int, opts ...Option) ([]T, error) {
	c, err := beginWith[T](r, round.Scatter, nil, opts)
	if err != nil {
		return nil, err
	}
	c.setRoot(r, root)
	if r.id == root {
		c.Parts = untyped(parts)
		c.refuse(checkParts(len(parts), r.size))
	}
	return onlyPart[T](r.fetch(ctx, c))
}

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

func onlyPart[T Element](got [][]byte, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	return typedPart[T](got[0]), nil
}
