// Package procs holds the scenarios with real processes. The stress binary starts
// copies of itself, which join a job on loopback and play rounds for as long as
// they live, while it kills, freezes, cuts off and replaces them.
package procs

import "github.com/troupe-engine/troupe/cluster"

// ChildCommand is the argument that makes the stress binary call [Child].
const ChildCommand = "child"

// A briefing is the first line of a child's input. Orders follow, and the end of
// the input tells it to close.
type briefing struct {
	Config cluster.Config
	Secret string // which a Config's JSON leaves out
	Seed   uint64
	Cores  int
	// Tolerant lets a Join be tried again: with a short heartbeat limit, a busy
	// machine can fail one.
	Tolerant bool
	// Large asks for bursts of large rounds in place of plays.
	Large bool
	Role  role
}

func (b briefing) config() cluster.Config {
	b.Config.Secret = b.Secret
	return b.Config
}

// A role is what a child does in its job.
type role int

const (
	player role = iota // plays rounds of its own
	host               // hosts actors, which the parent drives
	shard              // answers the parent's requests
)

type order string

const (
	rejoin order = "rejoin"
	dump   order = "dump"
)

// A report is a line of a child's output.
type report struct {
	Kind       reportKind
	Generation int    `json:",omitzero"`
	Size, Rank int    `json:",omitzero"`
	Step       int    `json:",omitzero"`
	Rounds     int    `json:",omitzero"`
	Faults     int    `json:",omitzero"`
	Shared     bool   `json:",omitzero"` // all its links are in shared memory
	Blamed     int    `json:",omitzero"`
	Succeeded  bool   `json:",omitzero"`
	Goroutines string `json:",omitzero"`
	Text       string `json:",omitzero"`
}

type reportKind string

const (
	played  reportKind = "played"  // a play of Rounds with Faults went as it should, as Rank of Size
	decided reportKind = "decided" // the atomic round Step has Succeeded or not
	lost    reportKind = "lost"    // the generation ended with ErrPeerLost, and the rank Blamed
	out     reportKind = "out"     // Regroup failed for good, and the child awaits orders
	failed  reportKind = "failed"
	dumped  reportKind = "dumped"
)
