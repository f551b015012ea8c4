// Compare times Troupe, Open MPI and Gloo in turn, and writes the tables and the
// chart of docs/performance.md. Run it from the top of the checkout, on Linux:
//
//	go -C internal/tools run ./compare
//
// A series has a name such as "Troupe, defaults: allreduce, 4 ranks". To time only some:
//
//	go -C internal/tools run ./compare -runs 1 -only 'defaults|shared memory'
//	go -C internal/tools run ./compare -runs 1 -only '(defaults|shared memory): allreduce, 2'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

func main() {
	log.SetFlags(0)
	runs := flag.Int("runs", 3, "how many times to run each; a cell is its best run")
	python := flag.String("python", "python3", "a Python that has PyTorch")
	only := flag.String("only", "", "run only the series that match this regular expression, and print the tables without writing them")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx, *runs, *python, *only)
	stop()
	if err != nil {
		log.Fatal("compare: ", err)
	}
}

func compare(ctx context.Context, runs int, python, only string) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if runs < 1 {
		return errors.New("-runs must be at least 1")
	}
	err = os.Chdir("../..")
	if _, missing := os.Stat(pagePath); err != nil || missing != nil {
		return errors.New("run this in the checkout, as go -C internal/tools run ./compare")
	}
	dir, err := os.MkdirTemp("", "troupe-compare")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if only != "" && !slices.ContainsFunc(rankCounts, func(ranks int) bool { return wanted.MatchString(series{gloo, "allreduce", ranks}.String()) }) {
		python = "" // PyTorch takes seconds to load
	}
	lab, err := setUp(ctx, dir, python)
	if err != nil {
		return err
	}

	trials := slices.DeleteFunc(lab.trials(), func(t trial) bool { return !wanted.MatchString(t.String()) })
	if len(trials) == 0 {
		return fmt.Errorf("-only %q matches no series; one is %q", only, lab.trials()[0].series)
	}
	best := results{}
	for run := range runs {
		for _, t := range trials {
			log.Printf("run %d of %d: %v", run+1, runs, t.series)
			if err := t.measure(ctx, best); err != nil {
				return fmt.Errorf("%v: %w", t.series, err)
			}
		}
		if best[series{inProcess, "allreduce", 2}] == nil && best[series{overTCP, "allreduce", 2}] == nil {
			continue // nothing is set against the limits
		}
		if err := measureLimits(best); err != nil {
			return err
		}
	}
	text := tables(best, lab.notes, runs)
	fmt.Print(text)
	if only != "" {
		return nil
	}
	return errors.Join(writePage(text), writeChart(best))
}
