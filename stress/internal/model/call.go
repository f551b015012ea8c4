package model

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Adder is the reducer of the rounds that take one.
var Adder = collectives.Reducer[[]float32]{
	Merge: func(a, b []float32) ([]float32, error) {
		return Reduce([][]float32{a, b}, collectives.Sum), nil
	},
	Encode: func(values []float32) ([]byte, error) { return slices.Clone(elem.Bytes(values)), nil },
	Decode: func(b []byte) ([]float32, error) {
		values := make([]float32, len(b)/4)
		copy(elem.Bytes(values), b)
		return values, nil
	},
}

// Call makes a rank's call through the public API. A rank that has no part in a
// transfer makes none.
func (r *Round) Call(ctx context.Context, rank *collectives.Rank, b Buffers, opts ...collectives.Option) (got Result, err error) {
	only := func(part []float32, err error) ([][]float32, error) { return [][]float32{part}, err }
	switch r.Kind {
	case round.Barrier:
		err = collectives.Barrier(ctx, rank, opts...)
	case round.AllReduce:
		err = collectives.AllReduce(ctx, rank, b.Dst, b.Src, r.Op, opts...)
	case round.Reduce:
		err = collectives.Reduce(ctx, rank, b.Dst, b.Src, r.Op, r.Root, opts...)
	case round.ReduceScatter:
		err = collectives.ReduceScatter(ctx, rank, b.Dst, b.Src, r.Op, opts...)
	case round.Scan:
		err = collectives.Scan(ctx, rank, b.Dst, b.Src, r.Op, opts...)
	case round.Broadcast:
		err = collectives.Broadcast(ctx, rank, b.Dst, r.Root, opts...)
	case round.Gather:
		got.Parts, err = collectives.Gather(ctx, rank, b.Src, r.Root, opts...)
	case round.AllGather:
		got.Parts, err = collectives.AllGather(ctx, rank, b.Src, opts...)
	case round.AllGatherInto:
		err = collectives.AllGatherInto(ctx, rank, b.Dst, b.Src, opts...)
	case round.Scatter:
		got.Parts, err = only(collectives.Scatter(ctx, rank, b.Parts, r.Root, opts...))
	case round.AllToAll:
		got.Parts, err = collectives.AllToAll(ctx, rank, b.Parts, opts...)
	case round.Agree:
		got.Verdict, err = collectives.Agree(ctx, rank, r.Vote(rank.ID()), opts...)
	case round.AllReduceValue:
		got.Parts, err = only(collectives.AllReduceValue(ctx, rank, b.Src, Adder, opts...))
	case round.ReduceValue:
		got.Parts, err = only(collectives.ReduceValue(ctx, rank, b.Src, Adder, r.Root, opts...))
	case round.Transfer:
		switch id := rank.ID(); {
		case id == r.Root:
			err = collectives.Send(ctx, rank, b.Src, r.To, opts...)
		case id == r.To && r.InPlace:
			var n int
			n, err = collectives.ReceiveInto(ctx, rank, b.Dst, r.Root, opts...)
			got.Parts = [][]float32{b.Dst[:n]}
		case id == r.To:
			got.Parts, err = only(collectives.Receive[float32](ctx, rank, r.Root, opts...))
		}
	}
	return got, err
}
