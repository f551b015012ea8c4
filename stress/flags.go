package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime/debug"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/stress/internal/procs"
	"github.com/troupe-engine/troupe/stress/internal/runner"
	"github.com/troupe-engine/troupe/stress/internal/scenarios"
	"github.com/troupe-engine/troupe/stress/internal/sim"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

const (
	defaultDuration = 30 * time.Second
	defaultSeeds    = 1000
	defaultPatience = 5 * time.Second
	maxProcesses    = 64
	maxReplicas     = 1024
)

type options struct {
	runner.Config
	scenarios  []trial.Scenario
	list, json bool
}

func parse(args []string, stderr io.Writer) (*options, error) {
	o := &options{Config: runner.Config{Progress: stderr, Command: "go run ./stress"}}
	flags := flag.NewFlagSet("stress", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&o.list, "list", false, "list the scenarios, and run none")
	pattern := flags.String("run", "", "run only the scenarios that match this `regexp`")
	flags.DurationVar(&o.Duration, "duration", 0, "time for all scenarios together (default 30s, unless -iterations is given)")
	flags.IntVar(&o.Iterations, "iterations", 0, "iterations of each scenario")
	flags.Uint64Var(&o.Seed, "seed", 0, "seed of the first iteration (default random)")
	flags.IntVar(&o.Replicas, "replicas", 0, "ranks or replicas (default from 2 to 8, by the seed)")
	flags.BoolVar(&o.Deterministic, "sim", false, "simulate the state machines on one thread, for 1000 iterations unless told")
	processes := flags.Int("procs", 0, "run the scenarios with real processes, this many to a job")
	flags.BoolVar(&o.Verbose, "v", false, "with -sim or -procs, print every event")
	flags.BoolVar(&o.json, "json", false, "print the outcome as JSON")
	flags.BoolVar(&o.FailFast, "failfast", false, "stop at the first scenario that fails")
	flags.DurationVar(&o.Patience, "hang", defaultPatience, "how long an iteration may lie idle before it counts as hung; with -procs, 1m unless told")
	if err := flags.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			fmt.Fprintln(stderr, "usage: stress [flags]\n       stress plant [-list] [-run regexp]\n       stress bench [-help]")
			flags.SetOutput(stderr)
			flags.PrintDefaults()
		}
		return nil, err
	}
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	chosen, err := regexp.Compile(*pattern)
	switch {
	case err != nil:
		return nil, fmt.Errorf("-run: %w", err)
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unknown command %q; see -help", flags.Arg(0))
	case given["duration"] && o.Duration <= 0:
		return nil, fmt.Errorf("-duration must be positive, not %v", o.Duration)
	case given["iterations"] && o.Iterations <= 0:
		return nil, fmt.Errorf("-iterations must be positive, not %d", o.Iterations)
	case given["replicas"] && (o.Replicas < 1 || o.Replicas > maxReplicas):
		return nil, fmt.Errorf("-replicas must be from 1 to %d, not %d", maxReplicas, o.Replicas)
	case given["procs"] && (*processes < 2 || *processes > maxProcesses):
		return nil, fmt.Errorf("-procs must be from 2 to %d, not %d", maxProcesses, *processes)
	case given["procs"] && (o.Deterministic || given["replicas"]):
		return nil, errors.New("-procs goes with neither -sim nor -replicas")
	case o.Patience <= 0:
		return nil, fmt.Errorf("-hang must be positive, not %v", o.Patience)
	}

	if !given["seed"] {
		o.Seed = rand.Uint64N(1e9)
	}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		o.Command = "go run -race ./stress"
	}
	if o.Replicas > 0 {
		o.Command += fmt.Sprint(" -replicas ", o.Replicas)
	}
	o.scenarios = scenarios.All()
	if *processes > 0 {
		o.scenarios, o.Command = procs.Scenarios(*processes), fmt.Sprint(o.Command, " -procs ", *processes)
		if !given["hang"] { // this process is idle however hard its children work
			o.Patience = time.Minute
		}
	}
	if o.Deterministic {
		o.scenarios, o.Command = sim.Scenarios(), o.Command+" -sim"
		if o.Duration == 0 && o.Iterations == 0 {
			o.Iterations = defaultSeeds
		}
	}
	if o.Duration == 0 && o.Iterations == 0 {
		o.Duration = defaultDuration
	}
	o.scenarios = slices.DeleteFunc(o.scenarios, func(s trial.Scenario) bool { return !chosen.MatchString(s.Name) })
	if len(o.scenarios) == 0 {
		return nil, fmt.Errorf("no scenario matches %q; see -list", *pattern)
	}
	return o, nil
}
