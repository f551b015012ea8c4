package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"path/filepath"
	"runtime"
	"slices"
)

// An instructionSet is an environment that holds both programs to the same instructions.
type instructionSet struct {
	name string
	env  []string
}

var avx2Alone = instructionSet{"AVX2", []string{
	"GODEBUG=cpu.avx512f=off", "ATEN_CPU_CAPABILITY=avx2", "MKL_ENABLE_INSTRUCTIONS=AVX2", "ONEDNN_MAX_CPU_ISA=AVX2",
}}

// opTimes holds the best time of each line, in µs.
type opTimes struct {
	set          instructionSet
	ours, theirs map[string]float64
}

func (t opTimes) ratio(line string) float64 { return t.theirs[line] / t.ours[line] }

// compareOps times single ops on one thread, in Troupe and PyTorch.
func compareOps(ctx context.Context, s settings) (string, error) {
	var cases []opCase
	var lines []string
	for _, c := range opCases() {
		if s.only.MatchString("Ops: " + c.name) {
			cases = append(cases, c)
			for _, n := range opSides {
				lines = append(lines, c.at(n))
			}
		}
	}
	if len(cases) == 0 {
		return "", nil
	}
	torch, err := s.torch()
	if err != nil {
		log.Print("ops left out: ", err)
		return "", nil
	}
	program := filepath.Join(s.dir, "timeops")
	if _, err := output(ctx, "go", "build", "-o", program, "./stress/peers/timeops"); err != nil {
		return "", err
	}
	sets := []instructionSet{{name: torch.instructions}}
	if torch.instructions == "AVX512" {
		sets = []instructionSet{{name: "AVX-512"}, avx2Alone}
	}
	var all []opTimes
	for _, set := range sets {
		times := opTimes{set, map[string]float64{}, map[string]float64{}}
		if err := times.measure(ctx, s, program, lines); err != nil {
			return "", err
		}
		all = append(all, times)
	}
	note := fmt.Sprintf("One core of %s; %s; PyTorch %s. Each time is the best of %d runs.", cpuName(), runtime.Version(), torch.version, s.runs)
	return opTables(note, cases, all), nil
}

// measure takes turns for each line, since the machine's speed drifts.
func (t opTimes) measure(ctx context.Context, s settings, program string, lines []string) error {
	ours, err := startTimer(ctx, t.set.env, program)
	if err != nil {
		return err
	}
	defer ours.stop()
	theirs, err := startTimer(ctx, t.set.env, s.python, "stress/peers/time_ops.py")
	if err != nil {
		return err
	}
	defer theirs.stop()
	for run := range s.runs {
		log.Printf("run %d of %d: ops with %s", run+1, s.runs, t.set.name)
		for _, line := range lines {
			for side, best := range map[*timer]map[string]float64{ours: t.ours, theirs: t.theirs} {
				micros, err := side.time(line)
				if err != nil {
					return err
				}
				if run == 0 || micros < best[line] {
					best[line] = micros
				}
			}
		}
	}
	return nil
}

func opTables(note string, cases []opCase, all []opTimes) string {
	p := new(page)
	fmt.Fprintf(p, "\n%s\n", note)
	p.table(fmt.Sprintf("### Against PyTorch, over all %d cases", len(cases)*len(opSides)), []string{"Geometric mean", "Lowest", "Highest"})
	for _, t := range all {
		var ratios []float64
		logs := 0.0
		for line := range t.ours {
			ratios, logs = append(ratios, t.ratio(line)), logs+math.Log(t.ratio(line))
		}
		row(p, "**With "+t.set.name+"**", []float64{math.Exp(logs / float64(len(ratios))), slices.Min(ratios), slices.Max(ratios)}, itself)
	}

	var columns []string
	for _, t := range all {
		for _, n := range opSides {
			columns = append(columns, fmt.Sprintf("%s, N = %d", t.set.name, n))
		}
	}
	for _, n := range opSides {
		columns = append(columns, fmt.Sprintf("Troupe, µs, N = %d", n))
	}
	p.table("### Against PyTorch, case by case", columns)
	for _, c := range cases {
		var cells []float64
		for _, t := range all {
			for _, n := range opSides {
				cells = append(cells, t.ratio(c.at(n)))
			}
		}
		for _, n := range opSides {
			cells = append(cells, all[0].ours[c.at(n)])
		}
		row(p, c.name, cells, itself)
	}
	return p.String() + "\n"
}
