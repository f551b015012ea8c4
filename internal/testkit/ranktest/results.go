package ranktest

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

var results = topic{name: "results", everywhere: []func(*fixture){
	everyCollectiveWorks, nanWinsFromAnyRank, negativeZeroIsBelowZero, integersWrapAndTakeBitwiseOps,
	halvesRoundOnce, sumsFollowTheTree, arrivalOrderChangesNoBit, partsMayBeUnevenOrEmpty,
	reduceWritesOnlyTheRoot, broadcastCopiesTheRoot, resultsAreTheCallersOwn, agreeNeedsEveryVote,
}}

func everyCollectiveWorks(f *fixture) {
	for _, size := range testenv.Size(counting(5), []int{1, 2, 3}) {
		w := f.world(size)
		for i, r := range w.Ranks {
			f.equal([]int{r.ID(), r.Size()}, []int{i, size})
		}
		for _, c := range everyCollective {
			w.all(c.with())
			w.all(c.with(collectives.Key("k"), collectives.Step(7), collectives.Option{}))
			w.all(c.with(collectives.Atomic()))
		}
	}
}

// reduces checks that op takes one value from each rank to want, at every
// position of a buffer of length n.
func reduces[T collectives.Element](w world, n int, op collectives.Op, values []T, want T) {
	w.f.Helper()
	w.all(func(ctx context.Context, r *rank) error {
		buf := filled(n, values[r.ID()])
		if err := collectives.AllReduce(ctx, r, buf, buf, op); err != nil {
			return err
		}
		if err := sameBits(buf, filled(n, want)); err != nil {
			return fmt.Errorf("%v of %v on rank %d: %w", op, values, r.ID(), err)
		}
		return nil
	})
}

// vectorAndTail is a length that takes the widest loop and the narrowest.
const vectorAndTail = 67

func nanWinsFromAnyRank(f *fixture) {
	w := f.world(4)
	for at := range 4 {
		values := slices.Insert([]float64{1, 3, 4}, at, math.NaN())
		for _, op := range []collectives.Op{collectives.Min, collectives.Max} {
			reducesInEveryFloat(w, op, values, math.NaN())
		}
	}
}

func negativeZeroIsBelowZero(f *fixture) {
	w, minus := f.world(3), math.Copysign(0, -1)
	for at := range 3 {
		reducesInEveryFloat(w, collectives.Min, slices.Insert([]float64{0, 0}, at, minus), minus)
		reducesInEveryFloat(w, collectives.Max, slices.Insert([]float64{minus, minus}, at, 0), 0)
	}
	// Padding three ranks to four with a 0 would lose the sign.
	reducesInEveryFloat(w, collectives.Sum, filled(3, minus), minus)
}

func reducesInEveryFloat(w world, op collectives.Op, values []float64, want float64) {
	w.f.Helper()
	single := func(v float64) float32 { return float32(v) }
	singles := convert(values, single)
	reduces(w, vectorAndTail, op, values, want)
	reduces(w, vectorAndTail, op, singles, single(want))
	reduces(w, vectorAndTail, op, convert(singles, tensor.F16FromFloat32), tensor.F16FromFloat32(single(want)))
	reduces(w, vectorAndTail, op, convert(singles, tensor.BF16FromFloat32), tensor.BF16FromFloat32(single(want)))
}

func integersWrapAndTakeBitwiseOps(f *fixture) {
	w := f.world(2)
	reduces(w, 1, collectives.Sum, []int8{100, 100}, -56)
	reduces(w, 1, collectives.Prod, []uint8{16, 17}, 16)
	reduces(w, 1, collectives.Max, []uint64{1 << 63, 1}, 1<<63)
	reduces(w, 1, collectives.BitAnd, []int32{6, 3}, 2)
	reduces(w, 1, collectives.BitOr, []int32{6, 3}, 7)
	reduces(w, 1, collectives.BitXor, []int32{6, 3}, 5)
	reduces(w, 1, collectives.Any, []bool{false, true}, true)
	reduces(w, 1, collectives.All, []bool{false, true}, false)
}

func halvesRoundOnce(f *fixture) {
	half := tensor.F16FromFloat32
	reduces(f.world(3), vectorAndTail, collectives.Sum, convert([]float32{60000, 60000, -60000}, half), half(60000))
	w := f.world(8)
	// The longer one is too long to be sent with a description.
	for _, n := range []int{1, testenv.Size(200_003, 40_003)} {
		reduces(w, n, collectives.Sum, append([]tensor.F16{half(1)}, filled(7, half(0x1p-11))...), half(1.00390625))
	}
}

func sumsFollowTheTree(f *fixture) {
	four, five := f.world(4), f.world(5)
	for _, n := range []int{1, 7, testenv.Size(1_000_003, 100_003)} {
		reduces(four, n, collectives.Sum, []float32{1e8, 1, -1e8, 1}, 0)
	}
	// Folding the fifth rank into the first, as MPI does, gives 0.
	reduces(five, 7, collectives.Sum, []float32{1e8, 1, -1e8, 1, 3}, 3)
	reduces(five, 7, collectives.Mean, []float32{1e8, 1, -1e8, 1, 3}, 0.6)
}

func arrivalOrderChangesNoBit(f *fixture) {
	const size = 5
	w := f.world(size)
	for _, n := range []int{33, 20_001} {
		srcs := float32s.inputs(uint64(n), collectives.Sum, filled(size, n))
		want := float32s.reduce(collectives.Sum, srcs)
		// Every first rank, with every stride through the rest.
		for order := range size * (size - 1) {
			var pending []*collectives.Pending
			for i := range size {
				pending = append(pending, w.start(f.ctx, (order+i*(1+order/size))%size, func(ctx context.Context, r *rank) error {
					dst := make([]float32, n)
					if err := collectives.AllReduce(ctx, r, dst, srcs[r.ID()], collectives.Sum); err != nil {
						return err
					}
					return sameBits(dst, want)
				}))
			}
			f.ok(convert(pending, f.wait)...)
		}
	}
}

func partsMayBeUnevenOrEmpty(f *fixture) {
	f.world(3).all(func(ctx context.Context, r *rank) error {
		parts, err := collectives.AllGather(ctx, r, [][]int32{{1}, nil, {2, 3}}[r.ID()])
		f.ok(expect(err, parts, [][]int32{{1}, {}, {2, 3}}))

		// An empty part is not nil, which would say that the rank was left out.
		parts, err = collectives.Gather(ctx, r, [][]int32{{1}, nil, {2, 3}}[r.ID()], last(r))
		f.ok(expect(err, parts, atRoot(r, [][]int32{{1}, {}, {2, 3}})))

		id := int32(r.ID())
		parts, err = collectives.AllToAll(ctx, r, [][]int32{{id}, nil, {id, 9}})
		return expect(err, parts, [][][]int32{{{0}, {1}, {2}}, {{}, {}, {}}, {{0, 9}, {1, 9}, {2, 9}}}[id])
	})
	f.world(2).all(func(ctx context.Context, r *rank) error {
		dst := make([]int32, 5)
		err := collectives.AllGatherInto(ctx, r, dst, [][]int32{{1, 2}, {3, 4, 5}}[r.ID()])
		f.ok(expect(err, dst, []int32{1, 2, 3, 4, 5}))
		return collectives.AllReduce[float32](ctx, r, nil, nil, collectives.Mean)
	})
}

func reduceWritesOnlyTheRoot(f *fixture) {
	srcs, dsts := [][]float64{{1, 2}, {4, 5}}, [][]float64{{-1, -1}, {-1, -1}}
	f.world(2).all(func(ctx context.Context, r *rank) error {
		return collectives.Reduce(ctx, r, dsts[r.ID()], srcs[r.ID()], collectives.Sum, 0)
	})
	f.equal(dsts, [][]float64{{5, 7}, {-1, -1}})
	f.equal(srcs, [][]float64{{1, 2}, {4, 5}})
}

func broadcastCopiesTheRoot(f *fixture) {
	bufs := [][]int{{1}, {2}}
	f.world(2).all(func(ctx context.Context, r *rank) error { return collectives.Broadcast(ctx, r, bufs[r.ID()], 1) })
	f.equal(bufs, [][]int{{2}, {2}})
}

func resultsAreTheCallersOwn(f *fixture) {
	f.world(3).all(func(ctx context.Context, r *rank) error {
		src := own(r)
		parts, err := collectives.AllGather(ctx, r, src)
		if err != nil {
			return err
		}
		src[0] = -1
		parts[2][0] += r.ID()
		parts[0] = append(parts[0], 9) // must not run into its neighbour
		return expect(collectives.Barrier(ctx, r), parts, [][]int{{1, 9}, {2}, {3 + r.ID()}})
	})
}

func agreeNeedsEveryVote(f *fixture) {
	w := f.world(3)
	for votes := range 1 << 3 {
		w.all(func(ctx context.Context, r *rank) error {
			verdict, err := collectives.Agree(ctx, r, votes>>r.ID()&1 == 1)
			return expect(err, verdict, votes == 0b111)
		})
	}
}
