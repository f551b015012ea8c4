package cluster_test

import (
	"context"
	"errors"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
)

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
		waiting := 0
		if err == nil {
			waiting, err = node.Newcomers(ctx, node.Rank())
		}
		if waiting > 0 || errors.Is(err, collectives.ErrPeerLost) {
			_, err = node.Regroup(ctx)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
