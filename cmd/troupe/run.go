package main

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"time"

	"github.com/troupe-engine/troupe/cmd/troupe/internal/launch"
)

const maxProcesses = 1024

const runUsage = `Usage: troupe run [FLAGS] -- PROGRAM [ARGS]

Starts copies of PROGRAM with TROUPE_RANK, TROUPE_SIZE, TROUPE_ADDR and
TROUPE_SECRET. Exits with the status of the first that fails for good.

By default they are a job of their own, on loopback and with a fresh secret. To
make them a part of a larger job, set TROUPE_ADDR and the secret, and either give
-first and -size or have srun or mpirun start one troupe run on each machine.

`

func runMain(args []string) int {
	job := launch.Job{Guard: []string{guardCommand}}
	flags := flag.NewFlagSet("troupe run", flag.ContinueOnError)
	flags.IntVar(&job.Count, "n", 1, "how many processes to start")
	first, size := -1, 0
	flags.Func("first", "the `rank` of the first, in a job whose others are started elsewhere", atLeast(0, &first))
	flags.Func("size", "the `number` of processes in that job (default -first plus -n)", atLeast(1, &size))
	flags.BoolVar(&job.Always, "always", false, "also replace a process that succeeds, as in a service's rolling restart")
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
	case job.Count < 1 || job.Count > maxProcesses:
		note("-n is %d, but must be from 1 to %d", job.Count, maxProcesses)
	case size > 0 && max(first, 0)+job.Count > size:
		note("-size is %d, but the last rank would be %d", size, max(first, 0)+job.Count-1)
	case job.Restarts < 0:
		note("-restarts is %d, but cannot be negative", job.Restarts)
	case job.Grace < 0:
		note("-grace is %v, but cannot be negative", job.Grace)
	case flags.NArg() == 0:
		note("name a program, as in: troupe run -n 4 -- PROGRAM ARGS")
	default:
		job.Command = flags.Args()
		return runPart(job, first, size)
	}
	return usageStatus
}

func atLeast(least int, into *int) func(string) error {
	return func(text string) error {
		n, err := strconv.ParseInt(text, 10, 32)
		if *into = int(n); err != nil || *into < least {
			return fmt.Errorf("write a whole number, %d or more", least)
		}
		return nil
	}
}

func runPart(job launch.Job, first, size int) int {
	p, err := findPart(job.Count, first, size)
	if err != nil {
		note("%v", err)
		return usageStatus
	}
	job.First = p.first
	if job.Env, err = p.environment(); err != nil {
		note("%v", err)
		return launch.CannotStartStatus
	}
	return job.Run()
}
