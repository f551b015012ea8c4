package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const epochs = "5"

// compareTraining times an epoch of examples/train, and of the same network in PyTorch.
func compareTraining(ctx context.Context, s settings) (string, error) {
	if !s.only.MatchString("Training") {
		return "", nil
	}
	found, err := s.torch()
	if err != nil {
		log.Print("training left out: ", err)
		return "", nil
	}
	program := filepath.Join(s.dir, "train")
	if _, err := output(ctx, "go", "build", "-o", program, "./examples/train"); err != nil {
		return "", err
	}
	torch := func(ranks string) []string {
		return []string{s.python, "-B", "stress/peers/torch_train.py", ranks, s.data, epochs}
	}
	trainers := []struct {
		name    string
		command []string
		seconds []float64
	}{
		{name: "Troupe, 2 replicas", command: []string{program, "-data", s.data, "-replicas", "2", "-epochs", epochs}},
		{name: "PyTorch, 2 threads", command: torch("1")},
		// Gloo is at its best under batch scheduling.
		{name: "PyTorch, 2 Gloo ranks", command: slices.Concat(isolated, []string{"chrt", "-b", "0"}, torch("2"))},
	}
	for run := range s.runs {
		for i, t := range trainers {
			log.Printf("run %d of %d: %s", run+1, s.runs, t.name)
			printed, err := output(ctx, t.command...)
			if err != nil {
				return "", err
			}
			var seconds float64
			_, figure, _ := strings.Cut(printed, "seconds_per_epoch ")
			if _, err := fmt.Sscan(figure, &seconds); err != nil {
				return "", fmt.Errorf("%s printed no seconds_per_epoch: %w", t.name, err)
			}
			trainers[i].seconds = append(t.seconds, seconds)
		}
	}
	p := new(page)
	fmt.Fprintf(p, "\n%d cores of %s; %s; PyTorch %s. Each time is the best of %d runs.\n", runtime.NumCPU(), cpuName(), runtime.Version(), found.version, s.runs)
	p.table("### An epoch of Fashion-MNIST", []string{"Its time over Troupe's", "Seconds"})
	for _, t := range trainers {
		best := slices.Min(t.seconds)
		row(p, t.name, []float64{best / slices.Min(trainers[0].seconds), best}, itself)
	}
	return p.String() + "\n", nil
}
