// Package peers declares how users' actors reach other processes. Package actors decides
// what is said, and package cluster makes the connections and says who is there.
package peers

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A Process is one life of a process.
type Process struct {
	ID     uint64 // random; its replacement has another
	Client uint64 // the ID of the client in whose cluster it is, or 0 in a job
	Name   string // such as "process 2"; its replacement has the same Client and Name
	Addr   string
	Host   uint64 // the same in processes that can share memory, or 0
	Ranks  int    // that it holds in a job
}

func (p Process) String() string { return fmt.Sprintf("%s at %q", p.Name, p.Addr) }

// TaskName returns the Name of the worker that has a task.
func TaskName(task string) string { return "task " + task }

// A Role is what a process is to the others.
type Role int

// The roles.
const (
	Member Role = iota // of a job, whose membership gives each process the roster
	Client             // of workers, to which it passes its roster on
	Worker             // of any number of clients
)

// Config describes a process's place among others.
type Config struct {
	Self    Process
	Role    Role
	Network Network
	Silence time.Duration // after which a connection that owes an answer counts as broken
}

// ErrGone marks an error of Dial which shows that trying again cannot help.
var ErrGone = errs.New(errs.PeerLost, "the process is gone")

// A Network makes connections.
type Network interface {
	// Dial returns an encrypted connection, which to's Endpoint accepts with the same hello.
	// Closing it never waits.
	Dial(ctx context.Context, to Process, hello []byte) (net.Conn, error)
	// NewTeam returns this process's share of a group. It makes no connection yet.
	NewTeam(TeamConfig) (Team, error)
	// NewLedger returns a function that gives each ballot the first verdict proposed for it.
	// epoch counts teams. The function is not safe for concurrent use.
	NewLedger() func(epoch int, b round.Ballot, commit bool) (bool, error)
}

// A Run is consecutive ranks of a team that lie in one process.
type Run struct {
	Process Process
	Ranks   int
}

// TeamConfig describes the group that carries the rounds of a mesh of actors.
type TeamConfig struct {
	ID      uint64
	Runs    []Run
	Self    int           // an index into Runs
	Silence time.Duration // as in Config
	Broken  func()        // is called when a connection has broken, and must not block
	// Decide proposes the verdict of an atomic round, and returns the one that holds.
	Decide func(ctx context.Context, b round.Ballot, commit bool) (bool, error)
}

// A Team is one run's share of a group.
type Team interface {
	// Group returns the group, in which only the run's ranks can be used.
	Group() *collectives.Group
	// Lost fails the rounds that need a run.
	Lost(run int, why error)
	// Close fails open rounds with cause. Until ctx ends, it waits for the data of
	// finished ones to arrive.
	Close(ctx context.Context, cause error)
}

// An Endpoint is a system of actors, as its network sees it. Only Accept and Close wait.
type Endpoint interface {
	// Accept takes over a connection that another process has dialled.
	Accept(conn net.Conn, hello []byte)
	// SetRoster says who is there, in the order of their ranks. generation never falls.
	SetRoster(generation int, processes []Process)
	// Lost takes a process off the roster, and fails the calls to it.
	Lost(id uint64, why error)
	// Left takes a process off the roster, and lets it finish the calls that it has.
	Left(Process)
	// Fence is Lost for every other process, because of something that befell this one.
	Fence(why error)
	// Close ends the connections, and stops the meshes that span processes.
	Close()
}
