package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/troupe-engine/troupe/cmd/troupe/internal/launch"
)

const maxProcesses = 1024

const runUsage = `Usage: troupe run [FLAGS] -- PROGRAM [ARGS]

Starts copies of PROGRAM with TROUPE_RANK, TROUPE_SIZE, TROUPE_ADDR and a fresh
TROUPE_SECRET, unless TROUPE_SECRET_FILE is set. Exits with the status of the
first that fails for good.

`

func runMain(args []string) int {
	job := launch.Job{Guard: []string{guardCommand}, Stdout: os.Stdout, Stderr: os.Stderr, Note: note}
	flags := flag.NewFlagSet("troupe run", flag.ContinueOnError)
	flags.IntVar(&job.Size, "n", 1, "how many processes to start")
	flags.IntVar(&job.Restarts, "restarts", 0, "how many times to replace each process that fails")
	flags.BoolVar(&job.KeepGoing, "keep-going", false, "leave the others running when a process fails for good")
	flags.DurationVar(&job.Grace, "grace", 10*time.Second, "how long a process has to stop before it is killed")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), runUsage)
		flags.PrintDefaults()
	}
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return usageStatus
	case job.Size < 1 || job.Size > maxProcesses:
		note("-n is %d, but must be from 1 to %d", job.Size, maxProcesses)
	case job.Restarts < 0:
		note("-restarts is %d, but cannot be negative", job.Restarts)
	case job.Grace < 0:
		note("-grace is %v, but cannot be negative", job.Grace)
	case flags.NArg() == 0:
		note("name a program, as in: troupe run -n 4 -- PROGRAM ARGS")
	default:
		job.Command = flags.Args()
		return job.Run()
	}
	return usageStatus
}
