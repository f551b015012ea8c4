package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	kiB = 1 << 10
	miB = 1 << 20

	trialLimit = 5 * time.Minute
)

var (
	sizes      = []int{8, kiB, 64 * kiB, miB, 16 * miB, 64 * miB}
	rankCounts = []int{2, 4, 8}
	others     = []string{"broadcast", "allgather", "reducescatter", "halo"}
)

// sizeOf returns the one size at which each of the others is timed.
func sizeOf(collective string) int {
	if collective == "halo" {
		return kiB
	}
	return miB
}

// Who is timed.
const (
	overShm   = "Troupe, defaults"
	inProcess = "Troupe, one process"
	overTCP   = "Troupe, TCP"
	overTLS   = "Troupe, TLS"
	mpiShared = "Open MPI, shared memory"
	mpiTCP    = "Open MPI, TCP"
	gloo      = "Gloo"
)

// A series is one row of figures, by size.
type series struct {
	who, collective string
	ranks           int
}

func (s series) String() string { return fmt.Sprintf("%s: %s, %d ranks", s.who, s.collective, s.ranks) }

// results holds the best time of each series and size, in µs.
type results map[series]map[int]float64

func (r results) offer(s series, size int, micros float64) {
	if r[s] == nil {
		r[s] = map[int]float64{}
	}
	if old, ok := r[s][size]; !ok || micros < old {
		r[s][size] = micros
	}
}

// A trial is one command. A peer has one for each of its tunings.
type trial struct {
	series
	command []string
}

// A lab has the programs that this machine can run.
type lab struct {
	stress, mpi, python string // empty if missing
	notes               []string
}

func output(ctx context.Context, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr, cmd.WaitDelay = &stderr, 5*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // a launcher then ends its ranks
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", command[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

// Open MPI listens on every interface, so it gets a network of its own.
var isolated = []string{"unshare", "-rn", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}

// setUp leaves Gloo out if s.python is empty.
func setUp(ctx context.Context, s settings) (*lab, error) {
	l := &lab{stress: filepath.Join(s.dir, "stress"), mpi: filepath.Join(s.dir, "mpi_bench"), python: s.python}
	if _, err := output(ctx, "go", "build", "-o", l.stress, "./stress"); err != nil {
		return nil, err
	}
	l.notes = []string{fmt.Sprintf("%d cores of %s", runtime.NumCPU(), cpuName()), runtime.Version()}

	version, err := output(ctx, append(slices.Clone(isolated), "mpirun", "--version")...)
	if err == nil {
		_, err = output(ctx, "mpicc", "-O2", "-o", l.mpi, "stress/peers/mpi_bench.c")
	}
	if version, _, _ = strings.Cut(version, "\n"); err != nil {
		l.mpi, version = "", "Open MPI left out: it needs mpicc with its headers, mpirun, unshare and ip"
	}
	l.notes = append(l.notes, strings.Replace(version, "mpirun (Open MPI)", "Open MPI", 1))

	if s.python == "" {
		return l, nil
	}
	torch, err := s.torch()
	if version = "Gloo of PyTorch " + torch.version; err != nil {
		l.python, version = "", "Gloo left out: "+err.Error()
	}
	l.notes = append(l.notes, version)
	return l, nil
}

func cpuName() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	fields := map[string]string{"model name": "an unknown CPU"}
	for line := range strings.Lines(string(info)) {
		name, value, _ := strings.Cut(line, ":")
		fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	if fields["cpu family"] == "" {
		return fields["model name"]
	}
	return fmt.Sprintf("%s (family %s, model %s)", fields["model name"], fields["cpu family"], fields["model"])
}

// trials puts each of ours next to its peers, since the machine's speed drifts.
func (l *lab) trials() (all []trial) {
	for _, ranks := range rankCounts {
		for _, collective := range slices.Concat([]string{"allreduce", "rewrite"}, others) {
			if collective == "rewrite" && ranks > 2 {
				continue
			}
			for _, who := range []string{overShm, mpiShared, inProcess, overTCP, mpiTCP, overTLS, gloo} {
				s := series{who, collective, ranks}
				for _, command := range l.commands(s) {
					all = append(all, trial{s, command})
				}
			}
		}
	}
	return all
}

func (l *lab) commands(s series) [][]string {
	ranks, sizeArgs := strconv.Itoa(s.ranks), []string{strconv.Itoa(sizeOf(s.collective))}
	if !slices.Contains(others, s.collective) {
		sizeArgs = strings.Fields(strings.Trim(fmt.Sprint(sizes), "[]"))
	}
	switch {
	case s.collective != "allreduce" && (s.who == overTLS || s.who == gloo),
		s.who == gloo && l.python == "", (s.who == mpiShared || s.who == mpiTCP) && l.mpi == "":
		return nil
	case s.who == gloo:
		plain := slices.Concat([]string{l.python, "stress/peers/gloo_allreduce.py", ranks}, sizeArgs)
		return [][]string{plain, append([]string{"chrt", "-b", "0"}, plain...)}
	case s.who == mpiShared || s.who == mpiTCP:
		return l.mpiCommands(s, sizeArgs)
	}
	transport := map[string]string{overShm: "shm", inProcess: "process", overTCP: "tcp", overTLS: "tls"}[s.who]
	what := "-collective=" + s.collective
	if s.collective == "rewrite" {
		what = "-rewrite"
	}
	return [][]string{{l.stress, "bench", "-json", what, "-ranks", ranks, "-transport", transport, "-sizes", strings.Join(sizeArgs, ",")}}
}

func (l *lab) mpiCommands(s series, sizeArgs []string) (commands [][]string) {
	common := fmt.Sprintf("mpirun --allow-run-as-root -np %d --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo --mca btl self,", s.ranks)
	common += map[string]string{mpiShared: "vader", mpiTCP: "tcp"}[s.who]
	if s.ranks > runtime.NumCPU() {
		common += " --mca mpi_yield_when_idle 1"
	}
	const keepMemory = "-x MALLOC_MMAP_MAX_=0 -x MALLOC_TRIM_THRESHOLD_=4000000000"
	tunings := []string{keepMemory}
	if !slices.Contains(others, s.collective) {
		tunings = append(tunings, "", keepMemory+" --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_allreduce_algorithm 4")
	}
	for _, tuning := range tunings {
		commands = append(commands, slices.Concat(isolated, strings.Fields(common+" --oversubscribe "+tuning), []string{l.mpi, s.collective}, sizeArgs))
	}
	return commands
}

func (t trial) measure(ctx context.Context, best results) error {
	out, err := output(ctx, t.command...)
	if err != nil {
		return err
	}
	for line := range strings.Lines(out) {
		var row struct {
			Bytes  int     `json:"bytes"`
			Micros float64 `json:"median_us"`
		}
		if json.Unmarshal([]byte(line), &row) != nil {
			if _, err := fmt.Sscan(line, &row.Bytes, &row.Micros); err != nil {
				return fmt.Errorf("it printed %q", line)
			}
		}
		best.offer(t.series, row.Bytes, row.Micros)
	}
	return nil
}
