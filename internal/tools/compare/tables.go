package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

const (
	pagePath   = "docs/performance.md"
	notPresent = "–"
)

func writePage(section, text string) error {
	beginMark, endMark := "<!-- compare "+section+": begin -->\n", "<!-- compare "+section+": end -->\n"
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	before, rest, begins := strings.Cut(string(page), beginMark)
	_, after, ends := strings.Cut(rest, endMark)
	if !begins || !ends {
		return fmt.Errorf("%s lacks the lines %q and %q", pagePath, beginMark, endMark)
	}
	return os.WriteFile(pagePath, []byte(before+beginMark+text+endMark+after), 0o644)
}

func sizeName(size int) string {
	switch {
	case size >= miB:
		return fmt.Sprintf("%d MiB", size/miB)
	case size >= kiB:
		return fmt.Sprintf("%d KiB", size/kiB)
	}
	return fmt.Sprintf("%d B", size)
}

// figure keeps three digits, and shows what was not measured.
func figure(v float64) string {
	if v == 0 || math.IsNaN(v) || math.IsInf(v, 0) {
		return notPresent
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

type page struct {
	strings.Builder
	best    results
	heading string // of a table that has no row yet
}

func (p *page) table(title string, columns []string) {
	p.heading = fmt.Sprintf("\n%s\n\n| | %s |\n|---|%s\n", title, strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)))
}

// row writes nothing if no cell was measured.
func row[T any](p *page, name string, columns []T, cell func(T) float64) {
	var figures []string
	for _, column := range columns {
		figures = append(figures, figure(cell(column)))
	}
	if slices.ContainsFunc(figures, func(f string) bool { return f != notPresent }) {
		fmt.Fprintf(p, "%s| %s | %s |\n", p.heading, name, strings.Join(figures, " | "))
		p.heading = ""
	}
}

func itself(v float64) float64 { return v }

func sizeNames(sizes []int) (names []string) {
	for _, size := range sizes {
		names = append(names, sizeName(size))
	}
	return names
}

// A match is one of ours and the peer that it is set against.
type match struct{ name, ours, peer string }

// Only the first three are timed for more than all-reduce.
var matches = []match{
	{"Defaults between processes, against Open MPI's shared memory", overShm, mpiShared},
	{"One process, against Open MPI's shared memory", inProcess, mpiShared},
	{"TCP, against Open MPI's TCP", overTCP, mpiTCP},
	{"TLS, against Open MPI's unencrypted TCP", overTLS, mpiTCP},
	{"TCP, against Gloo", overTCP, gloo},
	{"TLS, against unencrypted Gloo", overTLS, gloo},
}

func (r results) ratio(m match, collective string, ranks, size int) float64 {
	return r[series{m.peer, collective, ranks}][size] / r[series{m.ours, collective, ranks}][size]
}

func tables(best results, notes []string, runs int) string {
	p := &page{best: best}
	fmt.Fprintf(p, "\n%s. Each time is the best of %d runs.\n", strings.Join(notes, "; "), runs)
	p.table("### All-reduce between processes: our defaults against Open MPI's shared memory", sizeNames(sizes))
	for _, ranks := range rankCounts {
		row(p, fmt.Sprintf("**%d ranks**", ranks), sizes, func(size int) float64 { return best.ratio(matches[0], "allreduce", ranks, size) })
	}

	for _, ranks := range rankCounts {
		p.table(fmt.Sprintf("### All-reduce, %d ranks", ranks), sizeNames(sizes))
		for _, m := range matches {
			row(p, "**"+m.name+"**", sizes, func(size int) float64 { return best.ratio(m, "allreduce", ranks, size) })
		}
		for _, who := range []string{overShm, inProcess, mpiShared, overTCP, overTLS, mpiTCP, gloo} {
			row(p, who+", µs", sizes, func(size int) float64 { return best[series{who, "allreduce", ranks}][size] })
		}
	}

	p.table("### All-reduce, over all 18 cells", []string{"Geometric mean", "Lowest"})
	for _, m := range matches {
		logs, lowest := 0.0, math.Inf(1)
		for _, ranks := range rankCounts {
			for _, size := range sizes {
				ratio := best.ratio(m, "allreduce", ranks, size)
				logs, lowest = logs+math.Log(ratio), min(lowest, ratio)
			}
		}
		mean := math.Exp(logs / float64(len(rankCounts)*len(sizes)))
		row(p, m.name, []float64{mean, lowest}, itself)
	}

	p.table("### All-reduce, 2 ranks, each rewriting its buffer before each call", sizeNames(sizes))
	for _, m := range matches[:3] {
		row(p, m.name, sizes, func(size int) float64 { return best.ratio(m, "rewrite", 2, size) })
	}

	p.table("### Other collectives at 1 MiB, and a halo exchange of 1 KiB", []string{"2 ranks", "4 ranks", "8 ranks"})
	for _, m := range matches[:3] {
		for _, collective := range others {
			row(p, m.name+": "+collective, rankCounts, func(ranks int) float64 { return best.ratio(m, collective, ranks, sizeOf(collective)) })
		}
	}

	p.table("### The machine's limit over our time, for all-reduce with 2 ranks", sizeNames(largeSizes))
	for _, limit := range []struct {
		series
		ours string
	}{{memoryLimit, inProcess}, {loopbackLimit, overTCP}} {
		row(p, limit.ours+", against the time in which "+limit.who, largeSizes, func(size int) float64 {
			return best[limit.series][size] / best[series{limit.ours, "allreduce", 2}][size]
		})
	}
	return p.String() + "\n"
}
