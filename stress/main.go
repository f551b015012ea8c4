// Stress looks for synchronisation bugs in the engine. It repeats scenarios
// with injected faults against computed answers, and exits 0 only if all held.
// See docs/stress.md.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"

	"github.com/troupe-engine/troupe/stress/internal/bench"
	"github.com/troupe-engine/troupe/stress/internal/plant"
	"github.com/troupe-engine/troupe/stress/internal/procs"
	"github.com/troupe-engine/troupe/stress/internal/runner"
)

// The exit codes besides 0.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

func run(args []string, stdout, stderr io.Writer) int {
	if len(args) > 0 {
		switch args[0] {
		case "bench":
			return bench.Main(args[1:], stdout, stderr)
		case "plant":
			return plant.Main(args[1:], stdout, stderr)
		case procs.ChildCommand:
			return procs.Child(os.Stdin, stdout)
		}
	}
	o, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		fmt.Fprintln(stderr, "stress:", err)
		return exitUsage
	}
	if o.list {
		table := tabwriter.NewWriter(stdout, 0, 0, 2, ' ', 0)
		for _, s := range o.scenarios {
			fmt.Fprintf(table, "%s\t%s\n", s.Name, s.About)
		}
		table.Flush()
		return 0
	}

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	o.Interrupt = signals
	fmt.Fprintln(stderr, "seed", o.Seed)
	report := runner.Run(o.Config, o.scenarios)
	if o.json {
		_ = json.NewEncoder(stdout).Encode(report) // a closed stdout leaves the exit code
	} else {
		report.Print(stdout)
	}
	switch {
	case !report.Passed:
		return exitFailed
	case report.Interrupted:
		return exitInterrupted
	}
	return 0
}
