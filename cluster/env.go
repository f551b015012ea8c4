package cluster

import (
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
)

// ErrNotLaunched is an invalid argument: [FromEnv] found no sign of a job, so a
// program may go on alone.
var ErrNotLaunched = errs.Invalid("the process was not started by troupe run, torchrun, mpirun, srun or a Kubernetes indexed Job")

// A launcher is a program that starts processes and numbers them.
type launcher struct {
	name       string
	marker     string // a variable that shows it started this process
	rank, size string // the variables that hold them
	// addr finds the rendezvous, for a launcher that names rank 0's host.
	addr func(*environment) string
}

// One launcher may start another, whose processes inherit its variables, so
// the ones that run inside others come first.
var launchers = []launcher{
	{marker: "TROUPE_RANK", rank: "TROUPE_RANK", size: "TROUPE_SIZE"},
	{name: "torchrun", marker: "TORCHELASTIC_RUN_ID", rank: "RANK", size: "WORLD_SIZE", addr: besideTorchStore},
	{name: "Open MPI", marker: "OMPI_COMM_WORLD_RANK", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE"},
	{name: "MPICH", marker: "PMI_RANK", rank: "PMI_RANK", size: "PMI_SIZE"},
	// A batch script has SLURM_PROCID and SLURM_NTASKS too, but runs only once.
	{name: "Slurm", marker: "SLURM_STEP_NUM_TASKS", rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS"},
	// A pod is not told how many completions its Job has.
	{name: "a Kubernetes indexed Job", marker: "JOB_COMPLETION_INDEX", rank: "JOB_COMPLETION_INDEX", size: "TROUPE_SIZE"},
}

// FromEnv reads a Config from TROUPE_RANK, TROUPE_SIZE, TROUPE_ADDR,
// either TROUPE_SECRET or TROUPE_SECRET_FILE, and the optional TROUPE_PLAINTEXT=1
// and TROUPE_TRANSPORT=tcp. An empty variable counts as not set.
//
// Without TROUPE_RANK, the rank and size come from the first of these that
// started the process: torchrun, Open MPI, MPICH, Slurm's srun, or a Kubernetes
// indexed Job, which gives no size. Under torchrun the address defaults to
// MASTER_ADDR and the port after MASTER_PORT.
//
// The error is an invalid argument that names every variable that is missing or
// wrong. It quotes no text from them, which could be a misplaced secret. It
// matches [ErrNotLaunched] only if there is no launcher and neither TROUPE_SIZE
// nor TROUPE_ADDR is set, so that half a job's settings do not pass for none.
func FromEnv() (Config, error) { return fromEnv(os.Getenv) }

func fromEnv(get func(string) string) (Config, error) {
	env := &environment{get: get}
	from := env.launcher()
	var cfg Config
	cfg.Rank, cfg.Size = env.place(from)
	cfg.Addr = env.addr(from)
	cfg.Secret, cfg.SecretFile = env.secret()
	cfg.Plaintext = env.flag("TROUPE_PLAINTEXT")
	if cfg.Transport = Transport(get("TROUPE_TRANSPORT")); cfg.Transport.check() != nil {
		env.fault("TROUPE_TRANSPORT is neither %s nor %s", TransportAuto, TransportTCP)
	}
	if len(env.faults) == 0 {
		return cfg, nil
	}
	faults := strings.Join(env.faults, "; ")
	switch {
	case from.name != "":
		return Config{}, errs.Invalid("under %s: %s", from.name, faults)
	case get(from.marker) == "" && get("TROUPE_SIZE") == "" && get("TROUPE_ADDR") == "":
		return Config{}, fmt.Errorf("%w: %s", ErrNotLaunched, faults)
	case get(from.marker) == "":
		return Config{}, errs.Invalid("%v: %s", ErrNotLaunched, faults)
	}
	return Config{}, errs.Invalid("%s", faults)
}

// An environment gathers what is wrong with the variables that are read.
type environment struct {
	get    func(string) string
	faults []string
}

func (e *environment) fault(format string, args ...any) {
	e.faults = append(e.faults, fmt.Sprintf(format, args...))
}

func (e *environment) launcher() launcher {
	for _, l := range launchers {
		if e.get(l.marker) != "" {
			return l
		}
	}
	return launchers[0]
}

func (e *environment) require(name, meaning string) string {
	value := e.get(name)
	if value == "" {
		e.fault("%s is not set (%s)", name, meaning)
	}
	return value
}

func (e *environment) number(name, meaning string, least, most int) (n int, ok bool) {
	text := e.require(name, meaning)
	if text == "" {
		return 0, false
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		e.fault("%s is not a whole number from %d to %d", name, least, most)
		return 0, false
	}
	return n, true
}

func (e *environment) flag(name string) bool {
	text := e.get(name)
	if text != "" && text != "0" && text != "1" {
		e.fault("%s is neither 0 nor 1", name)
	}
	return text == "1"
}

func (e *environment) secret() (secret, file string) {
	if file = e.get("TROUPE_SECRET_FILE"); file == "" {
		return e.require("TROUPE_SECRET", "the same 16 or more random bytes in every process, or else set TROUPE_SECRET_FILE"), ""
	}
	if e.get("TROUPE_SECRET") != "" {
		e.fault("TROUPE_SECRET and TROUPE_SECRET_FILE are both set, but only one may be")
	}
	return "", file
}

func (e *environment) place(from launcher) (rank, size int) {
	const processes = "the number of processes"
	rank, hasRank := e.number(from.rank, "this process's number, from 0", 0, math.MaxInt32)
	size, hasSize := e.number(from.size, processes, 1, math.MaxInt32)
	if hasRank && hasSize && rank >= size {
		e.fault("%s is %d, but must be below %s, which is %d", from.rank, rank, from.size, size)
	}
	if hasSize && e.get("TROUPE_SIZE") != "" {
		if own, ok := e.number("TROUPE_SIZE", processes, 1, math.MaxInt32); ok && own != size {
			e.fault("TROUPE_SIZE is %d, but %s is %d", own, from.size, size)
		}
	}
	return rank, size
}

func (e *environment) addr(from launcher) string {
	if from.addr != nil && e.get("TROUPE_ADDR") == "" {
		return from.addr(e)
	}
	addr := e.require("TROUPE_ADDR", "host:port, a free port on the machine of rank 0")
	if addr == "" {
		return ""
	}
	host, port, _ := net.SplitHostPort(addr)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
		e.fault("TROUPE_ADDR is not host:port or [IPv6]:port, with a port from 1 to 65535")
	}
	return addr
}

// besideTorchStore avoids MASTER_PORT, where torchrun's own store listens.
func besideTorchStore(e *environment) string {
	const instead = "or else set TROUPE_ADDR"
	host := strings.Trim(e.require("MASTER_ADDR", instead), "[]")
	port, _ := e.number("MASTER_PORT", instead, 1, math.MaxUint16)
	if port == math.MaxUint16 {
		return net.JoinHostPort(host, strconv.Itoa(port-1))
	}
	return net.JoinHostPort(host, strconv.Itoa(port+1))
}
