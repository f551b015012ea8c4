package bench

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/tensor"
)

// busFactors turn algorithm bandwidth into bus bandwidth, as in nccl-tests: the
// share of the buffer that must cross each rank's link.
var busFactors = map[string]func(n float64) float64{
	"allreduce":     func(n float64) float64 { return 2 * (n - 1) / n },
	"allgather":     func(n float64) float64 { return (n - 1) / n },
	"reducescatter": func(n float64) float64 { return (n - 1) / n },
	"alltoall":      func(n float64) float64 { return (n - 1) / n },
	"broadcast":     func(float64) float64 { return 1 },
	"reduce":        func(float64) float64 { return 1 },
	"halo":          func(float64) float64 { return 2 },
	"barrier":       func(float64) float64 { return 0 },
}

// A workload is one rank's buffers for one size.
type workload struct {
	count, bytes int
	call         func(context.Context) error
	// check makes one call on values that differ by rank and position, and counts
	// the wrong results. It leaves zeros, whose sums stay finite.
	check   func(context.Context) (wrong int, err error)
	rewrite func()
}

type elemType struct {
	code     elem.Type
	workload func(s *settings, r *collectives.Rank, bytes int) workload
}

var elemTypes = map[string]elemType{
	"float32":  typeOf(elem.Float32, func(v float64) float32 { return float32(v) }),
	"float64":  typeOf(elem.Float64, func(v float64) float64 { return v }),
	"float16":  typeOf(elem.Float16, func(v float64) tensor.F16 { return tensor.F16FromFloat32(float32(v)) }),
	"bfloat16": typeOf(elem.BFloat16, func(v float64) tensor.BF16 { return tensor.BF16FromFloat32(float32(v)) }),
	"int8":     typeOf(elem.Int8, wrapped[int8]),
	"uint8":    typeOf(elem.Uint8, wrapped[uint8]),
	"int32":    typeOf(elem.Int32, wrapped[int32]),
	"int64":    typeOf(elem.Int64, wrapped[int64]),
}

func wrapped[T collectives.Number](v float64) T { return T(int64(v)) }

func typeOf[T collectives.Element](code elem.Type, from func(float64) T) elemType {
	return elemType{code, func(s *settings, r *collectives.Rank, bytes int) workload {
		count := max(bytes/code.Size(), 1)
		switch s.collective {
		case "barrier":
			count = 0
		case "allgather", "reducescatter", "alltoall": // a whole number for each rank
			count = max(count/r.Size(), 1) * r.Size()
		}
		w := newWorkload(s, r, count, from)
		w.count, w.bytes = count, count*code.Size()
		return w
	}}
}

// input gives each position one rank that brings more than 1, so that every op's
// result is exact in every type.
func input(rank, ranks, i int) float64 {
	if (i+rank)%ranks == 0 {
		return peak(i)
	}
	return 1
}

func peak(i int) float64 { return float64(i%61 + 2) }

func reduced(op collectives.Op, ranks, i int) float64 {
	switch sum := peak(i) + float64(ranks-1); {
	case op == collectives.Sum:
		return sum
	case op == collectives.Mean:
		return sum / float64(ranks)
	case op == collectives.Min && ranks > 1:
		return 1
	}
	return peak(i)
}

func newWorkload[T collectives.Element](s *settings, r *collectives.Rank, count int, from func(float64) T) workload {
	me, n, each := r.ID(), r.Size(), count/r.Size()
	src := make([]T, count)
	result := func() []T { return src }
	want := func(i int) float64 { return reduced(s.op, n, i) }
	var call func(context.Context) error
	switch s.collective {
	case "barrier":
		call = func(ctx context.Context) error { return collectives.Barrier(ctx, r) }
	case "allreduce":
		call = func(ctx context.Context) error { return collectives.AllReduce(ctx, r, src, src, s.op) }
	case "reduce":
		call = func(ctx context.Context) error { return collectives.Reduce(ctx, r, src, src, s.op, 0) }
		if me != 0 {
			want = func(i int) float64 { return input(me, n, i) }
		}
	case "broadcast":
		call = func(ctx context.Context) error { return collectives.Broadcast(ctx, r, src, 0) }
		want = func(i int) float64 { return input(0, n, i) }
	case "allgather":
		dst := make([]T, count)
		src, result = src[:each], func() []T { return dst }
		call = func(ctx context.Context) error { return collectives.AllGatherInto(ctx, r, dst, src) }
		want = func(i int) float64 { return input(i/each, n, i%each) }
	case "reducescatter":
		dst := make([]T, each)
		result = func() []T { return dst }
		call = func(ctx context.Context) error { return collectives.ReduceScatter(ctx, r, dst, src, s.op) }
		want = func(i int) float64 { return reduced(s.op, n, me*each+i) }
	case "halo": // in a ring, each rank gives its buffer to both neighbours
		left, right := (me+n-1)%n, (me+1)%n
		dst := make([]T, 2*count)
		result = func() []T { return dst }
		call = func(ctx context.Context) error {
			if _, err := collectives.SendReceive(ctx, r, src, right, dst[:count], left); err != nil {
				return err
			}
			_, err := collectives.SendReceive(ctx, r, src, left, dst[count:], right)
			return err
		}
		want = func(i int) float64 { return input([]int{left, right}[i/count], n, i%count) }
	case "alltoall":
		var got [][]T
		parts := slices.Collect(slices.Chunk(src, each))
		result = func() []T { return slices.Concat(got...) }
		call = func(ctx context.Context) (err error) { got, err = collectives.AllToAll(ctx, r, parts); return err }
		want = func(i int) float64 { return input(i/each, n, me*each+i%each) }
	}
	check := func(ctx context.Context) (wrong int, err error) {
		for i := range src {
			src[i] = from(input(me, n, i))
		}
		err = call(ctx)
		for i, got := range result() {
			if got != from(want(i)) {
				wrong++
			}
		}
		clear(src)
		return wrong, err
	}
	return workload{call: call, check: check, rewrite: func() { clear(src) }}
}
