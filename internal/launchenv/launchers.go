// Package launchenv reads the environment variables by which a launcher tells a
// process its place in a job. Both cluster.FromEnv and troupe run go by it.
package launchenv

import (
	"math"
	"net"
	"strconv"
	"strings"
)

// A launcher is a program that starts processes and numbers them.
type launcher struct {
	name       string
	marker     string // a variable that shows it started this process, if not rank
	rank, size string // the variables that hold them
	// incidental variables are also set around lone processes, so one process is no job.
	incidental bool
	// severalHosts reports whether the launcher says that the job is not all on this machine.
	severalHosts func(*Reader) bool
}

var (
	own      = launcher{rank: "TROUPE_RANK", size: "TROUPE_SIZE"}
	torchrun = launcher{name: "torchrun", marker: "TORCHELASTIC_RUN_ID", rank: "RANK", size: "WORLD_SIZE"}
	// A batch script has SLURM_PROCID and SLURM_NTASKS too, but runs only once.
	slurm = launcher{name: "Slurm", marker: "SLURM_STEP_NUM_TASKS", rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS",
		severalHosts: func(r *Reader) bool { return r.count("SLURM_STEP_NUM_NODES") > 1 }}
	// A pod is not told how many completions its Job has.
	kubernetes = launcher{name: "a Kubernetes indexed Job", rank: "JOB_COMPLETION_INDEX", size: "TROUPE_SIZE"}
	pytorch    = launcher{name: "PyTorch's variables", marker: "WORLD_SIZE", rank: "RANK", size: "WORLD_SIZE", incidental: true}
)

// One launcher may start another, whose processes inherit its variables, so
// the ones that run inside others come first.
var launchers = []*launcher{
	&own,
	&torchrun,
	{name: "Open MPI", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", severalHosts: func(r *Reader) bool {
		local := r.count("OMPI_COMM_WORLD_LOCAL_SIZE")
		return local > 0 && local < r.count("OMPI_COMM_WORLD_SIZE")
	}},
	{name: "MPICH", rank: "PMI_RANK", size: "PMI_SIZE"},
	&slurm,
	&kubernetes,
	&pytorch,
	{name: "MVAPICH", rank: "MV2_COMM_WORLD_RANK", size: "MV2_COMM_WORLD_SIZE", incidental: true},
	{name: "Flux", rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE", incidental: true},
	{name: "PMIx", rank: "PMIX_RANK", size: "TROUPE_SIZE"},
}

// A Place is where a launcher has put this process.
type Place struct {
	Launcher     string // empty if the variables are Troupe's own
	Rank, Size   int
	Addr         string // of the rendezvous; may be empty
	SeveralHosts bool   // the job is known to span machines
}

// Place reads the variables of the innermost launcher. It reports false if
// there is no sign of a job, not even half of one's settings.
func (r *Reader) Place() (p Place, found bool) {
	from := r.launcher()
	if found = from != nil; !found {
		from = &own
		found = r.Get("TROUPE_SIZE") != "" || r.Get("TROUPE_ADDR") != "" || r.count("SLURM_PROCID") > 0
	}
	p = Place{Launcher: from.name, SeveralHosts: from.severalHosts != nil && from.severalHosts(r)}
	p.Rank, p.Size = r.numbers(from)
	p.Addr = r.addr(from)
	return p, found
}

func (r *Reader) launcher() *launcher {
	for _, l := range launchers {
		marker := l.marker
		if marker == "" {
			marker = l.rank
		}
		switch {
		case l == &pytorch && r.Get("RANK") != "" && r.Get("MASTER_ADDR") != "" && r.Get("WORLD_SIZE") == "":
			return l
		case r.Get(marker) == "":
		case l.incidental && r.count(l.size) == 1 && r.Get("TROUPE_ADDR") == "":
		case (l == &slurm || l == &kubernetes) && r.Get("RANK") != "" && r.count("WORLD_SIZE") > max(r.count(l.size), 1):
			return &pytorch // the scheduler's numbers cover only a part of the job
		default:
			return l
		}
	}
	return nil
}

func (r *Reader) numbers(from *launcher) (rank, size int) {
	const processes = "the number of processes"
	rank, hasRank := r.number(from.rank, "this process's number, from 0", 0, math.MaxInt32)
	size, hasSize := r.number(from.size, processes, 1, math.MaxInt32)
	if hasRank && hasSize && rank >= size {
		r.Fault("%s is %d, but must be below %s, which is %d", from.rank, rank, from.size, size)
	}
	if hasSize && r.Get("TROUPE_SIZE") != "" {
		if own, ok := r.number("TROUPE_SIZE", processes, 1, math.MaxInt32); ok && own != size {
			r.Fault("TROUPE_SIZE is %d, but %s is %d", own, from.size, size)
		}
	}
	return rank, size
}

func (r *Reader) addr(from *launcher) string {
	if r.Get("TROUPE_ADDR") != "" || r.Get("MASTER_ADDR") == "" {
		return r.Addr()
	}
	port, _ := r.number("MASTER_PORT", "or else set TROUPE_ADDR", 1, math.MaxUint16)
	if from == &torchrun { // whose own store listens on that port
		if port++; port > math.MaxUint16 {
			port -= 2
		}
	}
	return net.JoinHostPort(strings.Trim(r.Get("MASTER_ADDR"), "[]"), strconv.Itoa(port))
}

// Addr returns TROUPE_ADDR, which may be empty.
func (r *Reader) Addr() string {
	addr := r.Get("TROUPE_ADDR")
	host, port, _ := net.SplitHostPort(addr)
	if n, err := strconv.ParseUint(port, 10, 16); addr != "" && (err != nil || n == 0 || host == "") {
		r.Fault("TROUPE_ADDR is not host:port or [IPv6]:port, with a port from 1 to 65535")
	}
	return addr
}
