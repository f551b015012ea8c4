package collectives_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

// run calls f on each rank of a new group.
func run(size int, f func(ctx context.Context, r *collectives.Rank) error) {
	eng, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	group, err := eng.NewGroup(size)
	if err == nil {
		err = group.Run(context.Background(), f)
	}
	if err != nil {
		fmt.Println(err)
	}
}

func Example() {
	eng, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	group, err := eng.NewGroup(4)
	if err != nil {
		log.Fatal(err)
	}

	err = group.Run(context.Background(), func(ctx context.Context, r *collectives.Rank) error {
		buf := []float32{1, float32(r.ID())}
		if err := collectives.AllReduce(ctx, r, buf, buf, collectives.Sum); err != nil {
			return err
		}
		if r.ID() == 0 {
			fmt.Println(buf)
		}
		return nil
	})
	fmt.Println(err)
	// Output:
	// [4 6]
	// <nil>
}

// A failure costs one round. The next works, with nothing to reset.
func ExampleRoundError() {
	run(2, func(ctx context.Context, r *collectives.Rank) error {
		buf := []int32{1, 2, 3}[:2+r.ID()]
		failure := collectives.AllReduce(ctx, r, buf, buf, collectives.Sum, collectives.Key("votes"))

		buf = buf[:2]
		err := collectives.AllReduce(ctx, r, buf, buf, collectives.Sum, collectives.Key("votes"))
		if failed, ok := errors.AsType[*collectives.RoundError](failure); ok && r.ID() == 0 {
			fmt.Println(failed.Key, errors.Is(failed, collectives.ErrMismatch))
			fmt.Println(failed.Err)
			fmt.Println(buf)
		}
		return err
	})
	// Output:
	// votes true
	// the ranks disagree: rank 0 brought all-reduce of 2 int32, op Sum; rank 1 brought all-reduce of 3 int32, op Sum
	// [2 4]
}

func ExampleAllGather() {
	run(3, func(ctx context.Context, r *collectives.Rank) error {
		parts, err := collectives.AllGather(ctx, r, slices.Repeat([]int{r.ID()}, r.ID()))
		if r.ID() == 0 {
			fmt.Println(parts)
		}
		return err
	})
	// Output: [[] [1] [2 2]]
}

// Each shard of an index has its own best hits, and the root wants the best of all.
func ExampleReducer_topK() {
	type hit struct {
		Doc   string
		Score float64
	}
	const k = 3
	topK := collectives.Reducer[[]hit]{
		Merge: func(a, b []hit) ([]hit, error) {
			both := slices.Concat(a, b) // a copy, since a and b must not change
			slices.SortStableFunc(both, func(x, y hit) int { return cmp.Compare(y.Score, x.Score) })
			return both[:min(k, len(both))], nil
		},
		// These two are needed only across processes.
		Encode: func(hits []hit) ([]byte, error) { return json.Marshal(hits) },
		Decode: func(text []byte) (hits []hit, err error) { err = json.Unmarshal(text, &hits); return },
	}
	shards := [][]hit{{{"ant", 0.9}, {"bee", 0.2}}, {}, {{"cat", 0.95}, {"dog", 0.5}, {"eel", 0.4}}}

	run(len(shards), func(ctx context.Context, r *collectives.Rank) error {
		best, err := collectives.ReduceValue(ctx, r, shards[r.ID()], topK, 0)
		if r.ID() == 0 {
			fmt.Println(best)
		}
		return err
	})
	// Output: [{cat 0.95} {ant 0.9} {dog 0.5}]
}

// Merging moments avoids the cancellation that ruins a sum of squares.
func ExampleReducer_variance() {
	type moments struct{ count, mean, variance float64 }
	merge := func(a, b moments) (moments, error) {
		count := a.count + b.count
		if count == 0 {
			return a, nil
		}
		gap, shareA, shareB := b.mean-a.mean, a.count/count, b.count/count
		return moments{count, a.mean + gap*shareB, shareA*a.variance + shareB*b.variance + shareA*shareB*gap*gap}, nil
	}
	shards := [][]float64{{2, 4, 4}, {}, {4, 5, 5, 7}, {9}}

	run(len(shards), func(ctx context.Context, r *collectives.Rank) error {
		var mine moments
		for _, x := range shards[r.ID()] {
			mine, _ = merge(mine, moments{count: 1, mean: 1e9 + x})
		}
		all, err := collectives.AllReduceValue(ctx, r, mine, collectives.Reducer[moments]{Merge: merge})
		if r.ID() == 0 {
			fmt.Printf("count %.0f, mean %.3f, variance %.3f\n", all.count, all.mean, all.variance)
		}
		return err
	})
	// Output: count 8, mean 1000000005.000, variance 4.000
}

// The root answers without a rank that is slow.
func ExampleQuorum() {
	answered := make(chan struct{})
	run(4, func(ctx context.Context, r *collectives.Rank) error {
		if r.ID() == 2 {
			<-answered
		}
		var contributors []int
		buf := []float64{float64(3 * r.ID())}
		err := collectives.Reduce(ctx, r, buf, buf, collectives.Mean, 0, collectives.Quorum(3, 10*time.Millisecond, &contributors))
		switch r.ID() {
		case 0:
			fmt.Println("mean", buf[0], "from ranks", contributors)
			close(answered)
		case 2:
			fmt.Println(err)
		}
		return err // ErrLeftOut does not fail the run
	})
	// Output:
	// mean 4 from ranks [0 1 3]
	// reduce failed: rank 2: left out of the quorum: it came after the cut-off
}

// Federated averaging. Each step is a scope, so the server waits for no straggler
// and stops it when the step is over. A model of up to 1 MiB could be the payload.
func ExampleQuorum_straggler() {
	const server, straggler = 0, 3
	step := func(scope *collectives.Scope, model []float64) error {
		ctx, r := scope.Context(), scope.Rank()
		for client := 1; client < r.Size(); client++ {
			sent := slices.Clone(model) // a straggler's Send may outlast the step
			collectives.Start(ctx, r, func(ctx context.Context, r *collectives.Rank) error {
				return collectives.Send(ctx, r, sent, client)
			})
		}
		var contributors []int
		zeros := make([]float64, len(model))
		if err := collectives.Reduce(ctx, r, model, zeros, collectives.Sum, server, collectives.Quorum(3, 10*time.Millisecond, &contributors)); err != nil {
			return err
		}
		model[0] /= float64(len(contributors) - 1) // the server is one of them
		fmt.Println(model, "from", contributors[1:])
		return nil
	}
	train := func(scope *collectives.Scope) error {
		ctx, r := scope.Context(), scope.Rank()
		model, err := collectives.Receive[float64](ctx, r, server)
		if err != nil {
			return err
		}
		if model[0] += float64(r.ID()); r.ID() == straggler {
			<-ctx.Done()
		}
		return collectives.Reduce(ctx, r, nil, model, collectives.Sum, server, collectives.Quorum(3, 0, nil))
	}

	run(4, func(ctx context.Context, r *collectives.Rank) error {
		for r.ID() != server {
			scope, err := collectives.Accept(ctx, r, server)
			if errors.Is(err, troupe.ErrFailedPrecondition) {
				return nil // the server has finished
			} else if err != nil {
				return err
			}
			scope.Leave(train(scope)) // an error only leaves this rank out
		}
		model := []float64{0}
		for range 3 {
			scope, err := collectives.Open(ctx, r, nil)
			if err != nil {
				return err
			}
			err = step(scope, model)
			scope.Leave(errors.New("the step is over"))
			if err != nil {
				return err
			}
		}
		return nil
	})
	// Output:
	// [1.5] from [1 2]
	// [3] from [1 2]
	// [4.5] from [1 2]
}

// Each rank passes a value to the next, round a ring.
func ExampleSendReceive() {
	run(3, func(ctx context.Context, r *collectives.Rank) error {
		next, previous := (r.ID()+1)%r.Size(), (r.ID()+r.Size()-1)%r.Size()
		got := make([]int, 1)
		_, err := collectives.SendReceive(ctx, r, []int{r.ID()}, next, got, previous)
		if r.ID() == 0 {
			fmt.Println(got)
		}
		return err
	})
	// Output: [2]
}

// Rank 0 takes the others' results in whatever order they are ready.
func ExampleReceiveAny() {
	run(4, func(ctx context.Context, r *collectives.Rank) error {
		if r.ID() != 0 {
			return collectives.Send(ctx, r, []int{r.ID() * r.ID()}, 0)
		}
		squares := make([]int, r.Size())
		for range r.Size() - 1 {
			got, from, err := collectives.ReceiveAny[int](ctx, r)
			if err != nil {
				return err
			}
			squares[from] = got[0]
		}
		fmt.Println(squares)
		return nil
	})
	// Output: [0 1 4 9]
}

// Six ranks form two rows, and each row has sums of its own.
func ExampleSplit() {
	totals := make([]int, 6)
	run(6, func(ctx context.Context, r *collectives.Rank) error {
		row, err := collectives.Split(ctx, r, r.ID()/3, 0)
		if err != nil {
			return err
		}
		return collectives.AllReduce(ctx, row, totals[r.ID():r.ID()+1], []int{r.ID()}, collectives.Sum)
	})
	fmt.Println(totals)
	// Output: [3 3 3 12 12 12]
}

// A rank computes while its round is under way.
func ExampleStart() {
	run(2, func(ctx context.Context, r *collectives.Rank) error {
		gradient := []float32{float32(r.ID() + 1)}
		averaging := collectives.Start(ctx, r, func(ctx context.Context, r *collectives.Rank) error {
			return collectives.AllReduce(ctx, r, gradient, gradient, collectives.Mean)
		})
		// Other work goes here. It must leave gradient alone.
		if err := averaging.Wait(ctx); err != nil || r.ID() != 0 {
			return err
		}
		fmt.Println(gradient)
		return nil
	})
	// Output: [1.5]
}

// Rank 0 spreads a request, with its deadline, and all ranks answer it together.
func ExampleOpen() {
	shards := [][]string{{"ant", "bee"}, {"bee", "bee"}, {"cat"}}
	run(len(shards), func(ctx context.Context, r *collectives.Rank) (err error) {
		var scope *collectives.Scope
		if r.ID() == 0 {
			request, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			scope, err = collectives.Open(request, r, []byte("bee"))
		} else {
			scope, err = collectives.Accept(ctx, r, 0)
		}
		if err != nil {
			return err
		}
		defer func() { scope.Leave(err) }()

		count := []int{0}
		for _, word := range shards[r.ID()] {
			if word == string(scope.Payload()) {
				count[0]++
			}
		}
		err = collectives.Reduce(scope.Context(), scope.Rank(), count, count, collectives.Sum, 0)
		if r.ID() == 0 {
			fmt.Println(count[0], "matches")
		}
		return err
	})
	// Output: 3 matches
}
