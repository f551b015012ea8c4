package runner

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// A Report is the outcome of a run.
type Report struct {
	Seed        uint64 `json:"seed"`
	Passed      bool   `json:"passed"`
	Interrupted bool   `json:"interrupted"`
	Scenarios   []Row  `json:"scenarios"`
	Trace       string `json:"trace,omitempty"`
}

// A Row is the outcome of one scenario, which stops at its first failure.
type Row struct {
	Name       string       `json:"name"`
	Iterations int64        `json:"iterations"`
	Faults     int64        `json:"faults"`
	Failures   int          `json:"failures"`
	Seconds    float64      `json:"seconds"`
	Figures    fmt.Stringer `json:"figures,omitempty"`
	Error      string       `json:"error,omitempty"`
	Repeat     string       `json:"repeat,omitempty"`
}

func (r *Report) add(row Row) {
	r.Scenarios = append(r.Scenarios, row)
	r.Passed = r.Passed && row.Failures == 0
}

// Print writes the table, and the verdict below it.
func (r *Report) Print(w io.Writer) {
	for _, row := range r.Scenarios {
		if row.Figures != nil {
			fmt.Fprintln(w, row.Figures)
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "scenario\titerations\tfaults injected\tfailures")
	for _, row := range r.Scenarios {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", row.Name, row.Iterations, row.Faults, row.Failures)
	}
	table.Flush()
	if r.Trace != "" {
		fmt.Fprintln(w, "trace", r.Trace)
	}
	for _, row := range r.Scenarios {
		if row.Failures > 0 {
			fmt.Fprintf(w, "FAIL %s: repeat with: %s\n", row.Name, row.Repeat)
		}
	}
	switch {
	case r.Interrupted:
		fmt.Fprintf(w, "interrupted (seed %d)\n", r.Seed)
	case r.Passed:
		fmt.Fprintf(w, "ok (seed %d)\n", r.Seed)
	}
}
