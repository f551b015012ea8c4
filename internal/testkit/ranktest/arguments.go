package ranktest

import (
	"context"
	"strings"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

var arguments = topic{name: "arguments", everywhere: []func(*fixture){
	aBadArgumentFailsTheRoundForAll, opsRefuseOtherTypes, aPartInPlaceMustBeInItsPlace, aCallWithNoRoundTakesNoTurn,
}}

func aBadArgumentFailsTheRoundForAll(f *fixture) {
	const size = 3
	w, buf, add := f.world(size), make([]int, 8), collectives.Sum
	var noContext context.Context
	for _, bad := range []struct {
		says string
		call rankFunc
	}{
		{"the context is nil", func(_ context.Context, r *rank) error { return sum(noContext, r) }},
		{"Op(0) is not a reduction", reducing[int](1, 0)},
		{"Op(200) is not a reduction", reducing[int](1, 200)},
		{"dst has 2 elements and src has 1", func(ctx context.Context, r *rank) error { return collectives.AllReduce(ctx, r, buf[2:4], buf[:1], add) }},
		{"dst has 0 elements", func(ctx context.Context, r *rank) error { return collectives.Reduce(ctx, r, nil, buf, add, r.ID()) }},
		{"overlap", func(ctx context.Context, r *rank) error { return collectives.AllReduce(ctx, r, buf[1:], buf[:7], add) }},
		{"overlap", func(ctx context.Context, r *rank) error { return collectives.Scan(ctx, r, buf[:4], buf[3:7], add) }},
		{"overlap", func(ctx context.Context, r *rank) error {
			return collectives.ReduceScatter(ctx, r, buf[2:4], buf[:3], add)
		}},
		{"overlap", func(ctx context.Context, r *rank) error { return collectives.AllGatherInto(ctx, r, buf[1:4], buf[:2]) }},
		{"the root is 3", func(ctx context.Context, r *rank) error { return collectives.Broadcast(ctx, r, buf, size) }},
		{"the root is -1", func(ctx context.Context, r *rank) error { return collectives.Reduce(ctx, r, buf, buf, add, -1) }},
		{"the root is 3", func(ctx context.Context, r *rank) error { return second(collectives.Gather(ctx, r, buf, size)) }},
		{"the root is 3", func(ctx context.Context, r *rank) error { return second(collectives.Scatter[int](ctx, r, nil, size)) }},
		{"the root is 3", func(ctx context.Context, r *rank) error {
			return second(collectives.ReduceValue(ctx, r, "", bracketer, size))
		}},
		{"0 parts for 3 ranks", func(ctx context.Context, r *rank) error { return second(collectives.Scatter[int](ctx, r, nil, r.ID())) }},
		{"4 parts for 3 ranks", func(ctx context.Context, r *rank) error {
			return second(collectives.AllToAll(ctx, r, countingParts(4)))
		}},
		{"0 dsts for 1 srcs", func(ctx context.Context, r *rank) error {
			return collectives.AllReduceMany(ctx, r, nil, [][]int{buf}, add)
		}},
		{"buffer 1: dst has 0", func(ctx context.Context, r *rank) error {
			return collectives.AllReduceMany(ctx, r, [][]int{nil, nil}, [][]int{nil, buf}, add)
		}},
		{"no Merge", func(ctx context.Context, r *rank) error {
			return second(collectives.AllReduceValue(ctx, r, "", collectives.Reducer[string]{Encode: bracketer.Encode, Decode: bracketer.Decode}))
		}},
		{"Quorum is for", reducing[int](1, add, collectives.Quorum(1, 0, nil))},
		{"a quorum of 0", gathering(collectives.Quorum(0, 0, nil))},
		{"a quorum of 4", gathering(collectives.Quorum(size+1, 0, nil))},
		{"both Atomic and Quorum", gathering(collectives.Quorum(1, 0, nil), collectives.Atomic())},
	} {
		for culprit, r := range w.Ranks {
			waiting := w.start(f.ctx, (culprit+1)%size, func(ctx context.Context, r *rank) error { return collectives.Barrier(ctx, r) })
			for _, err := range []error{bad.call(f.ctx, r), f.wait(waiting), collectives.Barrier(f.ctx, w.Ranks[(culprit+2)%size])} {
				f.fails(err, troupe.ErrInvalidArgument, bad.says)
				f.blames(err, culprit)
			}
		}
		f.equal(buf, make([]int, 8))
		w.works()
	}
}

func gathering(opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error {
		return second(collectives.Gather(ctx, r, own(r), 0, opts...))
	}
}

func opsRefuseOtherTypes(f *fixture) {
	w := f.world(2)
	w.allFail(reducing[int32](1, collectives.Mean), troupe.ErrInvalidArgument, "Mean", "int32")
	w.allFail(reducing[bool](1, collectives.Sum), troupe.ErrInvalidArgument, "Sum", "bool")
	w.allFail(reducing[bool](0, collectives.BitAnd), troupe.ErrInvalidArgument, "BitAnd", "bool")
	w.allFail(reducing[float32](1, collectives.BitXor), troupe.ErrInvalidArgument, "BitXor", "float32")
	w.allFail(reducing[uint8](1, collectives.Any), troupe.ErrInvalidArgument, "Any", "uint8")
	w.works()
}

func aPartInPlaceMustBeInItsPlace(f *fixture) {
	w := f.world(2)
	for _, err := range w.each(func(ctx context.Context, r *rank) error {
		buf := []int{1, 2}
		return collectives.AllGatherInto(ctx, r, buf, buf[:1])
	}) {
		f.fails(err, troupe.ErrInvalidArgument, "starts at element 1")
		f.blames(err, 1)
	}
	w.allFail(func(ctx context.Context, r *rank) error {
		buf := []int{1, 2}
		return collectives.ReduceScatter(ctx, r, buf[1:], buf, collectives.Sum)
	}, troupe.ErrInvalidArgument, "starts at element 0")
	w.works()
}

func aCallWithNoRoundTakesNoTurn(f *fixture) {
	w := f.world(2)
	r, longest := w.Ranks[0], strings.Repeat("k", 1024)
	var noContext context.Context
	for says, err := range map[string]error{
		"1025 bytes":         collectives.Barrier(f.ctx, r, collectives.Key(longest+"k")),
		"the receiver is 2":  sends(1, 2)(f.ctx, r),
		"the sender is -1":   receives(1, -1)(f.ctx, r),
		"the opener is 2":    second(collectives.Accept(f.ctx, r, 2)),
		"its own scope":      second(collectives.Accept(f.ctx, r, 0)),
		"1048577 bytes":      second(collectives.Open(f.ctx, r, make([]byte, 1<<20+1))),
		"context is nil":     second(collectives.Open(noContext, r, nil)),
		"the context is nil": second(collectives.Accept(noContext, r, 1)),
		"function is nil":    f.wait(collectives.Start(f.ctx, r, nil)),
	} {
		f.fails(err, troupe.ErrInvalidArgument, says)
	}
	w.works()
	w.works(collectives.Key(longest))
	w.works(collectives.Key("\x00\xff is not text"))

	for _, none := range []*rank{nil, {}} {
		for _, c := range []rankFunc{sum, sends(1, 0), receives(1, 0), gathering(), collectives.Resync} {
			f.fails(c(f.ctx, none), troupe.ErrInvalidArgument, "the rank is nil")
			f.fails(f.wait(collectives.Start(f.ctx, none, c)), troupe.ErrInvalidArgument, "the rank is nil")
		}
		for _, c := range everyCollective {
			f.fails(c.call(f.ctx, none), troupe.ErrInvalidArgument, "the rank is nil")
		}
		f.fails(collectives.Abort(none, nil), troupe.ErrInvalidArgument)
		f.fails(second(collectives.Open(f.ctx, none, nil)), troupe.ErrInvalidArgument)
		f.fails(second(collectives.Accept(f.ctx, none, 0)), troupe.ErrInvalidArgument)
		none.Leave(nil)
	}
}
