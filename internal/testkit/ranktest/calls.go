package ranktest

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
)

// A collective makes one small call, and checks its result.
type collective struct {
	name string // as errors give it
	call func(ctx context.Context, r *rank, opts ...collectives.Option) error
}

func (c collective) with(opts ...collectives.Option) rankFunc {
	return func(ctx context.Context, r *rank) error { return c.call(ctx, r, opts...) }
}

// Rank i brings i+1 unless the collective needs more, and the root is the last rank.
var everyCollective = []collective{
	{"barrier", collectives.Barrier},
	{"all-reduce", sumRanks},
	{"reduce", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		dst := []int{0}
		err := collectives.Reduce(ctx, r, dst, own(r), collectives.Sum, last(r), opts...)
		return expect(err, dst[0], atRoot(r, triangle(r.Size())))
	}},
	{"reduce-scatter", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		dst := []int{0}
		err := collectives.ReduceScatter(ctx, r, dst, counting(r.Size()), collectives.Sum, opts...)
		return expect(err, dst[0], r.Size()*(r.ID()+1))
	}},
	{"scan", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		buf := own(r)
		err := collectives.Scan(ctx, r, buf, buf, collectives.Sum, opts...)
		return expect(err, buf[0], triangle(r.ID()+1))
	}},
	{"broadcast", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		buf := own(r)
		err := collectives.Broadcast(ctx, r, buf, last(r), opts...)
		return expect(err, buf[0], r.Size())
	}},
	{"gather", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		parts, err := collectives.Gather(ctx, r, own(r), last(r), opts...)
		return expect(err, parts, atRoot(r, countingParts(r.Size())))
	}},
	{"all-gather", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		parts, err := collectives.AllGather(ctx, r, own(r), opts...)
		return expect(err, parts, countingParts(r.Size()))
	}},
	{"all-gather into a buffer", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		dst := make([]int, r.Size())
		err := collectives.AllGatherInto(ctx, r, dst, own(r), opts...)
		return expect(err, dst, counting(r.Size()))
	}},
	{"scatter", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		part, err := collectives.Scatter(ctx, r, atRoot(r, countingParts(r.Size())), last(r), opts...)
		return expect(err, part, own(r))
	}},
	{"all-to-all", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		parts, err := collectives.AllToAll(ctx, r, filled(r.Size(), own(r)), opts...)
		return expect(err, parts, countingParts(r.Size()))
	}},
	{"all-reduce of values", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		got, err := collectives.AllReduceValue(ctx, r, fmt.Sprint(r.ID()), bracketer, opts...)
		return expect(err, got, bracketed(r.Size()))
	}},
	{"reduce of values", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		got, err := collectives.ReduceValue(ctx, r, fmt.Sprint(r.ID()), bracketer, last(r), opts...)
		return expect(err, got, atRoot(r, bracketed(r.Size())))
	}},
	{"agree", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		verdict, err := collectives.Agree(ctx, r, true, opts...)
		return expect(err, verdict, true)
	}},
	{"split", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		sub, err := collectives.Split(ctx, r, 0, -r.ID(), opts...)
		return expect(err, sub.ID(), last(r)-r.ID())
	}},
	{"all-reduce", func(ctx context.Context, r *rank, opts ...collectives.Option) error {
		bufs := [][]int{own(r), {1, 2}}
		err := collectives.AllReduceMany(ctx, r, bufs, bufs, collectives.Sum, opts...)
		return expect(err, bufs, [][]int{{triangle(r.Size())}, {r.Size(), 2 * r.Size()}})
	}},
}

func sumRanks(ctx context.Context, r *rank, opts ...collectives.Option) error {
	return sumTo(ctx, r, r.ID()+1, triangle(r.Size()), opts...)
}

// sumTo brings value to a sum that must come to want.
func sumTo(ctx context.Context, r *rank, value, want int, opts ...collectives.Option) error {
	buf := []int{value}
	err := collectives.AllReduce(ctx, r, buf, buf, collectives.Sum, opts...)
	return expect(err, buf[0], want)
}

func sum(ctx context.Context, r *rank) error { return sumRanks(ctx, r) }

func own(r *rank) []int  { return []int{r.ID() + 1} }
func last(r *rank) int   { return r.Size() - 1 }
func triangle(n int) int { return n * (n + 1) / 2 }

func atRoot[T any](r *rank, value T) (orZero T) {
	if r.ID() == last(r) {
		return value
	}
	return orZero
}

func counting(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i + 1
	}
	return numbers
}

func countingParts(n int) [][]int {
	parts := make([][]int, n)
	for i := range parts {
		parts[i] = []int{i + 1}
	}
	return parts
}

// bracketer writes out the order in which it was asked to merge.
var bracketer = collectives.Reducer[string]{
	Merge:  func(a, b string) (string, error) { return bracket(a, b), nil },
	Encode: func(s string) ([]byte, error) { return []byte("text:" + s), nil },
	Decode: func(b []byte) (string, error) {
		if len(b) < len("text:") {
			return "", errors.New("this is not what Encode made")
		}
		return string(b[len("text:"):]), nil
	},
}

func bracket(a, b string) string { return "(" + a + "+" + b + ")" }

func bracketed(size int) string {
	names := make([]string, max(size, 1)) // a nil rank has size 0
	for i := range names {
		names[i] = fmt.Sprint(i)
	}
	return tree(names, bracket)
}

// tree merges neighbours level by level, and carries an odd one up unchanged.
// That is the contract's order, reached otherwise than the engine reaches it.
func tree[T any](level []T, merge func(a, b T) T) T {
	for len(level) > 1 {
		var next []T
		for ; len(level) > 1; level = level[2:] {
			next = append(next, merge(level[0], level[1]))
		}
		level = append(next, level...)
	}
	return level[0]
}
