package main

import (
	"context"
	"fmt"
	"log"
	"slices"
)

// compareCollectives times Troupe, Open MPI and Gloo. A whole run also draws the chart.
func compareCollectives(ctx context.Context, s settings) (string, error) {
	if !slices.ContainsFunc(rankCounts, func(ranks int) bool { return s.only.MatchString(series{gloo, "allreduce", ranks}.String()) }) {
		s.python = "" // PyTorch takes seconds to load
	}
	lab, err := setUp(ctx, s)
	if err != nil {
		return "", err
	}
	trials := slices.DeleteFunc(lab.trials(), func(t trial) bool { return !s.only.MatchString(t.String()) })
	if len(trials) == 0 {
		return "", nil
	}
	best := results{}
	for run := range s.runs {
		for _, t := range trials {
			log.Printf("run %d of %d: %v", run+1, s.runs, t.series)
			if err := t.measure(ctx, best); err != nil {
				return "", fmt.Errorf("%v: %w", t.series, err)
			}
		}
		if best[series{inProcess, "allreduce", 2}] == nil && best[series{overTCP, "allreduce", 2}] == nil {
			continue // nothing is set against the limits
		}
		if err := measureLimits(best); err != nil {
			return "", err
		}
	}
	if s.writes() {
		err = writeChart(best)
	}
	return tables(best, lab.notes, s.runs), err
}
