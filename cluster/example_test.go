package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
)

// One function runs in a job if a launcher started the program, and otherwise
// on goroutines.
func Example() {
	ctx := context.Background()
	engine, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()

	var ranks interface {
		Run(context.Context, func(context.Context, *collectives.Rank) error) error
	}
	cfg, err := cluster.FromEnv()
	if err == nil {
		ranks, err = cluster.Join(ctx, engine, cfg)
	} else if errors.Is(err, cluster.ErrNotLaunched) {
		ranks, err = engine.NewGroup(3)
	}
	if err != nil {
		log.Fatal(err)
	}

	err = ranks.Run(ctx, func(ctx context.Context, r *collectives.Rank) error {
		all, err := collectives.AllGather(ctx, r, []int{r.ID()})
		if r.ID() == 0 {
			fmt.Println(all)
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [[0] [1] [2]]
}

// A loop that outlives its peers, and lets newcomers in. It needs a launcher.
func ExampleNode_Regroup() {
	ctx := context.Background()
	engine, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()
	cfg, err := cluster.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	node, err := cluster.Join(ctx, engine, cfg)
	if err != nil {
		log.Fatal(err)
	}

	for step := []int{0}; step[0] < 1000; {
		// Ranks can differ by a step after a failure, and a newcomer is at 0.
		err := collectives.AllReduce(ctx, node.Rank(), step, []int{step[0] + 1}, collectives.Max, collectives.Atomic())
		if err == nil {
			err = node.CheckNewcomers(ctx)
		}
		if errors.Is(err, cluster.ErrNewcomers) || errors.Is(err, collectives.ErrPeerLost) {
			_, err = node.Regroup(ctx)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
