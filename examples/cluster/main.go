// Cluster estimates π in several processes. At each step they share out a batch
// of random points, and an all-reduce adds up how many fell inside the circle.
// If a process dies the others regroup and go on, and a newcomer is let in. The
// result is the same whoever took part.
//
//	go build -o bin/ ./cmd/troupe ./examples/cluster
//	bin/troupe run -n 4 -- bin/cluster
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/tensor"
)

// A step's points come in blocks, each with a seed of its own.
const (
	blocks    = 64
	blockSize = 1000
)

func main() {
	steps := flag.Int("steps", 100, "how many batches of points to draw")
	flag.Parse()
	if *steps < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: cluster [-steps N], with N at least 1")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *steps)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, steps int) error {
	cfg, err := cluster.FromEnv()
	if err != nil {
		return err
	}
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})) // such as whom Join awaits
	eng, err := troupe.New(troupe.WithLogger(warnings))
	if err != nil {
		return err
	}
	defer eng.Close()
	node, err := cluster.Join(ctx, eng, cfg)
	if err != nil {
		return err
	}
	defer node.Close()

	var done progress
	err = node.Elastic(ctx, func(ctx context.Context, r *collectives.Rank) error {
		fmt.Printf("rank %d of %d, pid %d, at step %d\n", r.ID(), r.Size(), os.Getpid(), done.step)
		return done.advance(ctx, node, r, steps)
	})
	if err == nil {
		fmt.Printf("pi %.6f\n", 4*float64(done.inside)/float64(steps)/(blocks*blockSize))
	}
	return err
}

// progress is all that a process must know to take part.
type progress struct {
	step   int
	inside int64
}

// advance works until the last step, or until the membership must change.
func (p *progress) advance(ctx context.Context, node *cluster.Node, r *collectives.Rank, steps int) error {
	if err := p.catchUp(ctx, r); err != nil {
		return err
	}
	for p.step < steps {
		if err := node.CheckNewcomers(ctx); err != nil {
			return err
		}
		inside := []int64{0}
		for block := r.ID(); block < blocks; block += r.Size() {
			inside[0] += countInside(p.step, block)
		}
		if err := collectives.AllReduce(ctx, r, inside, inside, collectives.Sum, collectives.Step(p.step)); err != nil {
			return err
		}
		p.step, p.inside = p.step+1, p.inside+inside[0]
	}
	return nil
}

// catchUp takes the progress of whichever rank has got furthest.
func (p *progress) catchUp(ctx context.Context, r *collectives.Rank) error {
	mine := &checkpoint.Checkpoint{Step: p.step, Tensors: map[string]*tensor.Tensor{"inside": tensor.Scalar(p.inside)}}
	furthest, err := checkpoint.Share(ctx, r, mine)
	if err != nil {
		return err
	}
	p.step = furthest.Step
	p.inside, err = tensor.Item[int64](furthest.Tensors["inside"])
	return err
}

func countInside(step, block int) (inside int64) {
	random := rand.New(rand.NewPCG(uint64(step), uint64(block)))
	for range blockSize {
		// Whole numbers, so that every CPU counts the same points.
		if x, y := random.Uint64()>>33, random.Uint64()>>33; x*x+y*y < 1<<62 {
			inside++
		}
	}
	return inside
}
