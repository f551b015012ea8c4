// Actors fits a line with a parameter server and a mesh of learners. Halfway through, one
// learner panics. It is restarted, the step is made again, and the result is the same.
//
// Alone, it has a learner on each of four CPU devices:
//
//	go run ./examples/actors
//
// Under a launcher, it has one in each process:
//
//	go build -o bin/ ./cmd/troupe ./examples/actors
//	bin/troupe run -n 3 -- bin/actors
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
)

func main() {
	steps := flag.Int("steps", 200, "how many steps of gradient descent to make")
	flag.Parse()
	if *steps < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: actors [-steps N], with N at least 1")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *steps, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "actors:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, steps int, out io.Writer) error {
	eng, err := troupe.New(troupe.WithCPUs(4))
	if err != nil {
		return err
	}
	defer eng.Close()
	sys, err := actors.New(eng)
	if err != nil {
		return err
	}
	if err := errors.Join(actors.Register(sys, NewServer), actors.Register(sys, NewLearner)); err != nil {
		return err
	}

	cfg, err := cluster.FromEnv()
	if errors.Is(err, cluster.ErrNotLaunched) {
		device, err := eng.Parallel(eng.Devices()...)
		if err != nil {
			return err
		}
		return train(ctx, sys, actors.EachReplica(device), steps, out)
	} else if err != nil {
		return err
	}
	cfg.Actors = sys
	node, err := cluster.Join(ctx, eng, cfg)
	if err != nil {
		return err
	}
	if cfg.Rank == 0 {
		return train(ctx, sys, actors.EachRank(), steps, out)
	}
	// The other processes only hold learners, until process 0 has gone.
	for event := range node.Events(ctx) {
		if event.Kind == cluster.EventLost && event.Member.Process == 0 {
			return fmt.Errorf("%w: %v", collectives.ErrPeerLost, event.Err)
		}
	}
	return ctx.Err()
}

func train(ctx context.Context, sys *actors.System, where actors.Placement, steps int, out io.Writer) error {
	server, err := actors.Spawn[Server](ctx, sys, "server", 0.5)
	if err != nil {
		return err
	}
	learners, err := actors.SpawnMesh[Learner](ctx, sys, "learners", where, Plan{Server: server, CrashAt: steps / 2})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d learners\n", learners.Size())

	restarts := make([]int, learners.Size())
	for step, failures := 0, 0; step < steps; {
		reports, err := actors.CallAll(ctx, learners, (*Learner).Learn, step)
		if errors.Is(err, troupe.ErrInternal) && failures < 3 {
			summary, _, _ := strings.Cut(err.Error(), "\n") // the stack follows
			fmt.Fprintf(out, "step %d failed: %s\n", step, summary)
			failures++
			continue
		} else if err != nil {
			return err
		}
		for i, r := range reports {
			if r.Restarts > restarts[i] {
				fmt.Fprintf(out, "learner %d was restarted\n", i)
			}
			restarts[i] = r.Restarts
		}
		if step%50 == 0 {
			fmt.Fprintf(out, "step %d: loss %.6f\n", step, reports[0].Loss)
		}
		step++
	}

	weights, err := actors.Call(ctx, server, (*Server).Pull, struct{}{})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "y = %.3f x + %.3f\n", weights.Slope, weights.Intercept)
	return learners.Stop(ctx)
}
