package main

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
)

// compareProducts sets matrix products against the speed of memory, and all cores against one.
func compareProducts(ctx context.Context, s settings) (string, error) {
	if !s.only.MatchString("Products") {
		return "", nil
	}
	printed, err := output(ctx, "go", "run", "./stress/peers/timeproducts")
	if err != nil {
		return "", err
	}
	p, all := new(page), fmt.Sprintf("%d cores", runtime.NumCPU())
	fmt.Fprintf(p, "\n%s of %s; %s.\n", all, cpuName(), runtime.Version())
	p.table("### One row by 4096x4096 weights, against reading them", []string{"1 core", all, "Reading, 1 core, GB/s", "Reading, " + all + ", GB/s"})
	for line := range strings.Lines(printed) {
		name, rest, _ := strings.Cut(line, "\t")
		var figures []float64
		for field := range strings.FieldsSeq(rest) {
			v, err := strconv.ParseFloat(field, 64)
			if err != nil {
				return "", err
			}
			figures = append(figures, v)
		}
		if name == "cube" {
			p.table("### A 1024x1024x1024 product on one device", []string{all + " against 1", "1 core, GFLOP/s", all + ", GFLOP/s"})
			name, figures = "float32", append([]float64{figures[1] / figures[0]}, figures...)
		}
		row(p, name, figures, itself)
	}
	return p.String() + "\n", nil
}
