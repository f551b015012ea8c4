package collectives

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// AllReduceMany does what an AllReduce of each srcs[i] into dsts[i] would do, in
// one round. It copies the data in and out, so it pays only for small buffers.
func AllReduceMany[T Element](ctx context.Context, r *Rank, dsts, srcs [][]T, op Op, opts ...Option) error {
	packed := slices.Concat(srcs...)
	c, err := beginReduction(r, round.AllReduce, packed, op, opts)
	if err != nil {
		return err
	}
	c.Dst, c.Shape = c.Src, describeLengths(srcs)
	c.refuse(checkPairs(dsts, srcs, c.Elem.Size()))
	if err := r.do(ctx, c); err != nil {
		return err
	}
	for _, dst := range dsts {
		packed = packed[copy(dst, packed):]
	}
	return nil
}

func checkPairs[T Element](dsts, srcs [][]T, elemSize int) error {
	if len(dsts) != len(srcs) {
		return errs.Invalid("there are %d dsts for %d srcs", len(dsts), len(srcs))
	}
	for i := range dsts {
		if err := checkPair(elem.Bytes(dsts[i]), elem.Bytes(srcs[i]), elemSize); err != nil {
			return fmt.Errorf("buffer %d: %w", i, err)
		}
	}
	return nil
}

// maxLengthsListed keeps a description small. A digest stands for the rest.
const maxLengthsListed = 16

func describeLengths[T Element](buffers [][]T) string {
	lengths := make([]int, len(buffers))
	for i, b := range buffers {
		lengths[i] = len(b)
	}
	if len(lengths) <= maxLengthsListed {
		return fmt.Sprint("buffers of lengths ", lengths)
	}
	digest := fnv.New64a()
	fmt.Fprint(digest, lengths)
	return fmt.Sprintf("buffers of lengths %v and %d more (digest %x)",
		lengths[:maxLengthsListed], len(lengths)-maxLengthsListed, digest.Sum64())
}
