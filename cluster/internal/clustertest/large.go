package clustertest

import (
	"bytes"
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// CheckLarge makes an all-reduce, a broadcast, an all-gather and a reduce-scatter of
// more than 1 MiB each, and returns an error if one fails or is wrong. All ranks
// give the same salt, on which every value depends.
func CheckLarge(ctx context.Context, r *collectives.Rank, salt int) error {
	id, size := r.ID(), r.Size()
	part := 300_000/size + 1
	row := func(factor int) []uint32 { return scrambled(part*size, salt, factor) }
	own, total, got := row(id+1), row(size*(size+1)/2), make([]uint32, part*size)
	check := func(what string, err error, got, want []uint32) error {
		if err == nil && !bytes.Equal(elem.Bytes(got), elem.Bytes(want)) {
			err = fmt.Errorf("rank %d got wrong values from the %s", id, what)
		}
		return err
	}
	if err := check("all-reduce", collectives.AllReduce(ctx, r, got, own, collectives.Sum), got, total); err != nil {
		return err
	}
	root := salt % size
	copy(got, own)
	if err := check("broadcast", collectives.Broadcast(ctx, r, got, root), got, row(root+1)); err != nil {
		return err
	}
	if err := check("all-gather", collectives.AllGatherInto(ctx, r, got, total[id*part:][:part]), got, total); err != nil {
		return err
	}
	return check("reduce-scatter", collectives.ReduceScatter(ctx, r, got[:part], own, collectives.Sum), got[:part], total[id*part:][:part])
}

//go:norace
func scrambled(n, salt, factor int) []uint32 {
	values := make([]uint32, n)
	for i := range values {
		values[i] = uint32(i+salt) * 2654435761 * uint32(factor)
	}
	return values
}
