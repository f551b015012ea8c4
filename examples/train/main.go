// Train teaches a 784-256-128-10 network to classify Fashion-MNIST. Each replica
// takes a share of every batch, and all apply the same update.
//
//	go run ./examples/train -data DIR -replicas N -epochs N
//
// Without -data it learns a generated problem. With -checkpoint it resumes
// where it stopped. Under troupe run each process is a replica: when one dies
// the rest go on, and a replacement gets the state from them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"

	"github.com/troupe-engine/troupe"
)

type settings struct {
	data       string
	replicas   int
	epochs     int
	batch      int
	rate       float64
	momentum   float64
	decay      bool
	seed       uint64
	checkpoint string
	saveEvery  int
	etcd       string
}

func main() {
	set, err := parse(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, os.Stdout, set)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "train:", err)
		os.Exit(1)
	}
}

// parse has written to complaints whatever error it returns.
func parse(args []string, complaints io.Writer) (set settings, err error) {
	flags := flag.NewFlagSet("train", flag.ContinueOnError)
	flags.SetOutput(complaints)
	flags.StringVar(&set.data, "data", "", "the `directory` of the four IDX files, gzipped or not (default: a generated problem)")
	flags.IntVar(&set.replicas, "replicas", 2, "how many replicas share each batch; under troupe run, each process is one instead")
	flags.IntVar(&set.epochs, "epochs", 5, "how often to go through the data")
	flags.IntVar(&set.batch, "batch", 256, "how many images make a step, over all replicas")
	flags.Float64Var(&set.rate, "rate", 0.05, "the learning rate")
	flags.Float64Var(&set.momentum, "momentum", 0.9, "how much of each update carries on into the next")
	flags.BoolVar(&set.decay, "decay", false, "lower the rate to 0 over the run, along a cosine")
	flags.Uint64Var(&set.seed, "seed", 1, "picks the first weights and the order of the data")
	flags.StringVar(&set.checkpoint, "checkpoint", "", "the `directory` to save in and resume from")
	flags.IntVar(&set.saveEvery, "save-every", 0, "save after this many `steps`, as well as after each epoch")
	flags.StringVar(&set.etcd, "etcd", "", "the `address` of an etcd that keeps the job's membership, so that rank 0 may die too")
	if err := flags.Parse(args); err != nil {
		return set, err
	}
	if err = set.check(); flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(complaints, "train:", err)
	}
	return set, err
}

func (set settings) check() error {
	switch {
	case set.epochs < 1 || set.epochs > 1e6:
		return fmt.Errorf("-epochs is %d, but must be from 1 to a million", set.epochs)
	case set.batch < 1:
		return fmt.Errorf("-batch is %d, but must be at least 1", set.batch)
	case !(set.rate > 0) || math.IsInf(set.rate, 0):
		return fmt.Errorf("-rate is %v, but must be a positive number", set.rate)
	case !(set.momentum >= 0 && set.momentum < 1):
		return fmt.Errorf("-momentum is %v, but must be at least 0 and below 1", set.momentum)
	case set.saveEvery < 0:
		return fmt.Errorf("-save-every is %d, but cannot be negative", set.saveEvery)
	case set.saveEvery > 0 && set.checkpoint == "":
		return errors.New("-save-every needs -checkpoint")
	case set.etcd != "" && !inJob():
		return errors.New("-etcd needs a job: start this program with troupe run")
	}
	return nil
}

func run(ctx context.Context, out io.Writer, set settings) error {
	train := (*trainer).trainAlone
	if inJob() {
		train, set.replicas = (*trainer).trainInJob, 1
	}
	eng, err := troupe.New(troupe.WithCPUs(set.replicas))
	if err != nil {
		return fmt.Errorf("-replicas %d: %w", set.replicas, err)
	}
	defer eng.Close()
	t, err := newTrainer(ctx, eng.Stream(ctx), out, set)
	if err != nil {
		return err
	}
	defer t.close()
	if err := train(t, ctx, eng); err != nil {
		return err
	}
	return t.report(ctx, eng.Stream(ctx))
}

// trainAlone makes each of the engine's CPUs a replica.
func (t *trainer) trainAlone(ctx context.Context, eng *troupe.Engine) error {
	par, err := eng.Parallel(eng.Devices()...)
	if err != nil {
		return err
	}
	return t.train(ctx, eng.Stream(ctx).On(par), true, func(context.Context) error { return nil })
}
