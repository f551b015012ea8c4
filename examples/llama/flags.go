package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/cluster"
)

type settings struct {
	model             string
	replicas          int
	quantize          bool
	prompt            string
	ids               []int
	tokens            int // negative if not given
	temperature, topP float64
	seed              uint64
	bench             bool
	listen            string
	job               *cluster.Config // nil without a launcher
}

// parse has written to complaints whatever error it returns.
func parse(args []string, complaints io.Writer) (set settings, err error) {
	flags := flag.NewFlagSet("llama", flag.ContinueOnError)
	flags.SetOutput(complaints)
	flags.StringVar(&set.model, "model", "", "the `folder` of a Llama, as Hugging Face's transformers saves it")
	flags.IntVar(&set.replicas, "replicas", 0, "how many replicas share the model (default: one for each core, up to 4; under a launcher, one in each process)")
	flags.BoolVar(&set.quantize, "quantize", false, "keep the weights in 8 bits")
	flags.StringVar(&set.prompt, "prompt", "", "the `text` to continue, until the model's end token")
	flags.Func("ids", "the prompt as token `ids`, such as 1,2,3; it prints exactly -tokens new ids", func(list string) error {
		set.ids = nil
		for field := range strings.SplitSeq(list, ",") {
			id, err := strconv.Atoi(strings.TrimSpace(field))
			if err != nil {
				return fmt.Errorf("%q is not an id", field)
			}
			set.ids = append(set.ids, id)
		}
		return nil
	})
	flags.IntVar(&set.tokens, "tokens", 0, "how many tokens to generate (default: 256, or as many as fit; with -bench, 64)")
	flags.Float64Var(&set.temperature, "temperature", 0, "above 0, tokens are drawn at random; with -listen, the default for a request")
	flags.Float64Var(&set.topP, "top-p", 1, "draw only from the likeliest tokens whose probabilities add up to this")
	flags.Uint64Var(&set.seed, "seed", 0, "makes the draws repeatable (default: a new one each time)")
	flags.BoolVar(&set.bench, "bench", false, "print how many tokens a second it takes in and generates")
	flags.StringVar(&set.listen, "listen", "", "serve /v1/completions at this `address`; with no host, as in :8080, on loopback")
	if err := flags.Parse(args); err != nil {
		return set, err
	}
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	if err = set.check(given); flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err == nil {
		err = set.fillIn(given)
	}
	if err != nil {
		fmt.Fprintln(complaints, "llama:", err)
	}
	return set, err
}

func (set *settings) check(given map[string]bool) error {
	switch {
	case set.model == "":
		return errors.New("-model is needed")
	case given["replicas"] && set.replicas < 1:
		return fmt.Errorf("-replicas is %d, but must be at least 1", set.replicas)
	case set.tokens < 0:
		return fmt.Errorf("-tokens is %d, but cannot be negative", set.tokens)
	case set.bench && given["tokens"] && set.tokens == 0:
		return errors.New("-bench needs -tokens to be at least 1")
	case !(set.temperature >= 0) || math.IsInf(set.temperature, 0):
		return fmt.Errorf("-temperature is %v, but must be finite and not negative", set.temperature)
	case !(set.topP >= 0 && set.topP <= 1):
		return fmt.Errorf("-top-p is %v, but must be from 0 to 1", set.topP)
	case set.prompt != "" && (set.ids != nil || set.bench):
		return errors.New("-prompt does not go with -ids or -bench")
	case set.listen != "" && (set.prompt != "" || set.ids != nil || set.bench):
		return errors.New("-listen does not go with -prompt, -ids or -bench")
	}
	return nil
}

func (set *settings) fillIn(given map[string]bool) error {
	replicas := min(runtime.GOMAXPROCS(0), 4)
	if job, err := cluster.FromEnv(); err == nil {
		set.job, replicas = &job, 1
	} else if !errors.Is(err, cluster.ErrNotLaunched) {
		return err
	}
	if !given["replicas"] {
		set.replicas = replicas
	}
	if !given["tokens"] {
		set.tokens = -1
	}
	if !given["seed"] {
		set.seed = rand.Uint64()
	}
	return nil
}
