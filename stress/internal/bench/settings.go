package bench

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

const (
	inProcess = "process"
	overShm   = "shm"
	overTCP   = "tcp"
	overTLS   = "tls"

	maxProcesses = 256
	maxDelay     = time.Second // a handshake takes several round trips, and has a time limit
)

type settings struct {
	collective, typeName, transport string
	elemType                        elemType
	op                              collectives.Op
	ranks                           int
	sizes                           []int
	duration, delay                 time.Duration
	rewrite, json                   bool
}

var ops = map[string]collectives.Op{
	"sum": collectives.Sum, "prod": collectives.Prod, "min": collectives.Min, "max": collectives.Max, "mean": collectives.Mean,
}

func names[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), ", ") }

func parse(args []string, stderr io.Writer) (*settings, error) {
	s := new(settings)
	flags := flag.NewFlagSet("stress bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&s.collective, "collective", "allreduce", "one of "+names(busFactors))
	flags.IntVar(&s.ranks, "ranks", 2, "how many ranks; under a launcher, one for each of its processes")
	flags.StringVar(&s.typeName, "type", "float32", "one of "+names(elemTypes))
	opName := flags.String("op", "sum", "one of "+names(ops))
	least := flags.String("min", "8", "the first size, in bytes, or with K, M or G")
	most := flags.String("max", "64M", "the last size")
	factor := flags.Int("factor", 8, "each size is this many times the one before")
	list := flags.String("sizes", "", "sizes with commas between them, in place of -min, -max and -factor")
	flags.StringVar(&s.transport, "transport", inProcess, "process: goroutines in this one; shm, tcp or tls: a process a rank, on loopback unless under a launcher")
	flags.DurationVar(&s.duration, "duration", 300*time.Millisecond, "how long to time each size")
	flags.DurationVar(&s.delay, "delay", 0, "add this much to each round trip between processes, by relays; needs -transport tcp or tls")
	flags.BoolVar(&s.rewrite, "rewrite", false, "each rank rewrites its buffer before each call, and that is timed too")
	flags.BoolVar(&s.json, "json", false, "print one JSON object for each size")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}

	var knownType, knownOp bool
	s.elemType, knownType = elemTypes[s.typeName]
	s.op, knownOp = ops[*opName]
	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case busFactors[s.collective] == nil:
		return nil, fmt.Errorf("-collective %q is not one of %s", s.collective, names(busFactors))
	case !knownType:
		return nil, fmt.Errorf("-type %q is not one of %s", s.typeName, names(elemTypes))
	case !knownOp:
		return nil, fmt.Errorf("-op %q is not one of %s", *opName, names(ops))
	case !slices.Contains([]string{inProcess, overShm, overTCP, overTLS}, s.transport):
		return nil, fmt.Errorf("-transport %q is not one of process, shm, tcp, tls", s.transport)
	case s.ranks < 1 || s.transport != inProcess && s.ranks > maxProcesses:
		return nil, fmt.Errorf("-ranks must be at least 1, and at most %d if each is a process", maxProcesses)
	case s.duration <= 0:
		return nil, errors.New("-duration must be positive")
	case s.delay < 0 || s.delay > maxDelay:
		return nil, fmt.Errorf("-delay must be from 0 to %v", maxDelay)
	case s.delay > 0 && (s.transport != overTCP && s.transport != overTLS || launched() && !behindRelay()):
		return nil, errors.New("-delay needs -transport tcp or tls, and no launcher")
	}
	if err := elem.Op(s.op).Check(s.elemType.code); err != nil {
		return nil, err
	}
	var err error
	if s.collective == "barrier" {
		s.sizes = []int{0}
	} else if *list != "" {
		s.sizes, err = parseSizes(strings.Split(*list, ",")...)
	} else {
		s.sizes, err = sizeRange(*least, *most, *factor)
	}
	if err == nil && slices.Max(s.sizes) > dense.MaxBytes()/s.ranks/buffersPerRank {
		err = fmt.Errorf("%d ranks of %d bytes would not fit in this machine's memory", s.ranks, slices.Max(s.sizes))
	}
	return s, err
}

// buffersPerRank allows for a result beside the input, and for garbage.
const buffersPerRank = 3

func sizeRange(least, most string, factor int) ([]int, error) {
	ends, err := parseSizes(least, most)
	switch {
	case err != nil:
		return nil, err
	case factor < 2:
		return nil, errors.New("-factor must be at least 2")
	case ends[0] > ends[1]:
		return nil, fmt.Errorf("-min %s is above -max %s", least, most)
	}
	sizes := ends[:1:1]
	for size := ends[0]; size <= ends[1]/factor; size *= factor {
		sizes = append(sizes, size*factor)
	}
	return slices.Compact(append(sizes, ends[1])), nil
}

func parseSizes(texts ...string) ([]int, error) {
	sizes := make([]int, len(texts))
	for i, text := range texts {
		digits, shift := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(text)), "B"), "I"), 0
		for power, unit := range []string{"K", "M", "G"} {
			if number, ok := strings.CutSuffix(digits, unit); ok && shift == 0 {
				digits, shift = number, 10*(power+1)
			}
		}
		n, err := strconv.Atoi(strings.TrimSpace(digits))
		if sizes[i] = n << shift; err != nil || n < 1 || sizes[i]>>shift != n {
			return nil, fmt.Errorf("%q is not a size such as 8, 64K or 1M", text)
		}
	}
	return sizes, nil
}
