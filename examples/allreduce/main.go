// Allreduce sums a vector over four replicas, loses a round to a replica that
// fails, and sums again.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const replicas = 4

func main() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(replicas))
	check(err)
	defer eng.Close()
	onAParallelDevice(ctx, eng)
	onPlainSlices(ctx, eng)
}

// onAParallelDevice issues each op once, and every replica's actor runs it.
func onAParallelDevice(ctx context.Context, eng *troupe.Engine) {
	parallel, err := eng.Parallel("CPU:0", "CPU:1", "CPU:2", "CPU:3")
	check(err)
	base, err := tensor.New([]int32{1, 10, 100}, 3)
	check(err)

	s := eng.Stream(ctx).On(parallel)
	index := ops.Cast(s, ops.ReplicaIndex(s), tensor.Int32)
	x := ops.Mul(s, ops.Add(s, index, ops.Scalar(s, int32(1))), ops.Const(s, base))
	sum := ops.AllReduce(s, x, collectives.Sum)
	inputs, sums := ops.Unpack(s, x, replicas), ops.Unpack(s, sum, replicas)
	check(s.Sync(ctx))

	fmt.Println("Each replica computes its input, and gets the sum of all:")
	for i := range replicas {
		fmt.Printf("  replica %d: %v -> %v\n", i, inputs[i], sums[i])
	}
}

// onPlainSlices gives each replica a goroutine, and a rank in a group.
func onPlainSlices(ctx context.Context, eng *troupe.Engine) {
	group, err := eng.NewGroup(replicas)
	check(err)
	var failures [replicas]error
	var sums [replicas][]int
	check(group.Run(ctx, func(ctx context.Context, r *collectives.Rank) error {
		x := []int{r.ID() + 1}
		if r.ID() == 2 {
			failures[2] = errors.New("the disk is on fire")
			check(collectives.Abort(r, failures[2]))
		} else {
			failures[r.ID()] = collectives.AllReduce(ctx, r, x, x, collectives.Sum)
		}
		sums[r.ID()] = x
		return collectives.AllReduce(ctx, r, x, x, collectives.Sum)
	}))

	fmt.Println("Replica 2 fails, and all who wait for it get its error:")
	for i, err := range failures {
		fmt.Printf("  replica %d: %v\n", i, err)
	}
	fmt.Println("The next round works, with nothing to reset:")
	for i, sum := range sums {
		fmt.Printf("  replica %d: [%d] -> %v\n", i, i+1, sum)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
