package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// AllReduce combines every rank's src, element by element, into every rank's dst.
func AllReduce[T Element](ctx context.Context, r *Rank, dst, src []T, op Op, opts ...Option) error {
	c, err := beginReduction(r, round.AllReduce, src, op, opts)
	if err != nil {
		return err
	}
	c.setDst(elem.Bytes(dst))
	return r.do(ctx, c)
}

// Reduce combines every rank's src, element by element, into the root's dst.
// On other ranks dst is ignored, and may be nil.
func Reduce[T Element](ctx context.Context, r *Rank, dst, src []T, op Op, root int, opts ...Option) error {
	c, err := beginReduction(r, round.Reduce, src, op, opts)
	if err != nil {
		return err
	}
	c.setRoot(r, root)
	if r.id == root {
		c.setDst(elem.Bytes(dst))
	}
	return r.do(ctx, c)
}

// Scan sets the dst of rank i to what AllReduce would give among ranks 0 to i.
func Scan[T Element](ctx context.Context, r *Rank, dst, src []T, op Op, opts ...Option) error {
	c, err := beginReduction(r, round.Scan, src, op, opts)
	if err != nil {
		return err
	}
	c.setDst(elem.Bytes(dst))
	return r.do(ctx, c)
}

// ReduceScatter combines every rank's src, and deals the result out in rank
// order: each rank takes the next len(dst) elements. Those lengths may differ,
// and must add up to len(src). dst may be the rank's own part of src.
func ReduceScatter[T Element](ctx context.Context, r *Rank, dst, src []T, op Op, opts ...Option) error {
	c, err := beginReduction(r, round.ReduceScatter, src, op, opts)
	if err != nil {
		return err
	}
	c.Dst = elem.Bytes(dst)
	c.partition(c.Src, c.Dst)
	return r.do(ctx, c)
}

func beginReduction[T Element](r *Rank, kind round.Kind, src []T, op Op, opts []Option) (*call, error) {
	c, err := beginWith(r, kind, src, opts)
	if err != nil {
		return nil, err
	}
	c.Op, c.Len = elem.Op(op), len(src)
	c.refuse(c.Op.CheckAs(c.Elem, c.Type))
	return c, nil
}

// beginWith is begin for a call that carries elements.
func beginWith[T Element](r *Rank, kind round.Kind, src []T, opts []Option) (*call, error) {
	c, err := r.begin(kind, opts)
	if err != nil {
		return nil, err
	}
	describeElement[T](&c.Desc)
	c.Src = elem.Bytes(src)
	return c, nil
}

func (c *call) setDst(dst []byte) {
	c.Dst = dst
	c.refuse(checkPair(dst, c.Src, c.Elem.Size()))
}
