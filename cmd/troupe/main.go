// Troupe starts the processes of a job, or serves remote devices.
//
//	troupe run -n 4 -- PROGRAM ARGS
//	troupe worker -listen HOST:PORT
//
// Run "troupe help" for the commands, and "troupe COMMAND -h" for their flags.
package main

import (
	"fmt"
	"io"
	"os"
)

// usageStatus is the exit status of a mistake on the command line.
const usageStatus = 2

// A command has a file of its own, and returns the exit status.
type command struct {
	name    string
	summary string // empty for one that only troupe itself starts
	main    func(args []string) int
}

var commands = []command{
	{"run", "start the processes of a job on this machine", runMain},
	{"worker", "offer this machine's CPUs to other programs", workerMain},
	{guardCommand, "", guardMain},
}

func main() { os.Exit(dispatch(os.Args[1:])) }

func dispatch(args []string) int {
	if len(args) == 0 {
		usage(os.Stderr)
		return usageStatus
	}
	switch args[0] {
	case "help", "-h", "-help", "--help":
		usage(os.Stdout)
		return 0
	}
	for _, c := range commands {
		if c.name == args[0] {
			return c.main(args[1:])
		}
	}
	note("there is no command %q", args[0])
	usage(os.Stderr)
	return usageStatus
}

func usage(w io.Writer) {
	fmt.Fprint(w, "Usage: troupe COMMAND [ARGS]\n\nCommands:\n")
	for _, c := range commands {
		if c.summary != "" {
			fmt.Fprintf(w, "  %-8s %s\n", c.name, c.summary)
		}
	}
	fmt.Fprint(w, "\n\"troupe COMMAND -h\" lists a command's flags.\n")
}

// note writes one line of troupe's own to standard error.
func note(format string, args ...any) { fmt.Fprintf(os.Stderr, "troupe: "+format+"\n", args...) }
