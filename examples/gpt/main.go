// Gpt trains a small transformer to predict the next character of a text. Each replica
// takes a share of every batch, and keeps a share of the optimiser's state.
//
//	go run ./examples/gpt -text FILE -replicas 2 -steps 500 -sample 300
//
// Without -text it learns generated sentences. With -from it takes its first weights,
// its batches and its settings from a safetensors file, so that its losses can be
// compared with another engine's.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
)

type settings struct {
	text, from           string
	replicas             int
	steps, batch, sample int
	seed                 uint64
	sizes
	recipe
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
		fmt.Fprintln(os.Stderr, "gpt:", err)
		os.Exit(1)
	}
}

// parse has written to complaints whatever error it returns.
func parse(args []string, complaints io.Writer) (set settings, err error) {
	set.recipe = recipe{beta1: 0.9, beta2: 0.95, epsilon: 1e-8, decay: 0.1, clip: 1}
	flags := flag.NewFlagSet("gpt", flag.ContinueOnError)
	flags.SetOutput(complaints)
	flags.StringVar(&set.text, "text", "", "the text `file` to learn (default: generated sentences)")
	flags.StringVar(&set.from, "from", "", "a safetensors `file` with the first weights, the batches and the settings")
	flags.IntVar(&set.replicas, "replicas", 2, "how many replicas share each batch")
	flags.IntVar(&set.steps, "steps", 30, "how many steps to take")
	flags.IntVar(&set.batch, "batch", 16, "how many passages make a step, over all replicas")
	flags.IntVar(&set.context, "context", 64, "how many characters the model sees")
	flags.IntVar(&set.width, "width", 128, "how many numbers stand for each character")
	flags.IntVar(&set.heads, "heads", 4, "how many heads of attention share the width")
	flags.IntVar(&set.layers, "layers", 4, "how many blocks the model has")
	flags.Float64Var(&set.rate, "rate", 1e-3, "the learning rate")
	flags.Uint64Var(&set.seed, "seed", 0, "picks the first weights, the passages and the sample")
	flags.IntVar(&set.sample, "sample", 0, "write so many `characters` with the trained model")
	if err := flags.Parse(args); err != nil {
		return set, err
	}
	err = set.check()
	flags.Visit(func(f *flag.Flag) {
		if set.from != "" && f.Name != "from" && f.Name != "replicas" {
			err = fmt.Errorf("-%s does not go with -from, whose file settles all but -replicas", f.Name)
		}
	})
	if flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(complaints, "gpt:", err)
	}
	return set, err
}

func (set settings) check() error {
	for _, n := range []struct {
		name               string
		value, least, most int
	}{
		{"steps", set.steps, 1, 1e7}, {"batch", set.batch, 1, 1 << 12}, {"context", set.context, 1, 1 << 14}, {"sample", set.sample, 0, 1e6},
		{"width", set.width, 1, 1 << 13}, {"heads", set.heads, 1, 1 << 13}, {"layers", set.layers, 1, 1 << 8},
	} {
		if n.value < n.least || n.value > n.most {
			return fmt.Errorf("%s is %d, but must be from %d to %d", n.name, n.value, n.least, n.most)
		}
	}
	if set.width%set.heads != 0 {
		return fmt.Errorf("%d heads do not divide a width of %d", set.heads, set.width)
	}
	if !(0 < set.rate && set.rate < 1e30) {
		return fmt.Errorf("rate is %v, but must be above 0 and below 1e30", set.rate)
	}
	return nil
}
