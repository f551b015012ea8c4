// Package snapshot describes what an engine is waiting for: its queues, streams
// and open rounds. The parts are read one after another, while the engine runs.
package snapshot

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An Engine is the whole snapshot.
type Engine struct {
	Devices []Device
	Queues  []Queue
	Streams []Stream // those with ops pending
	Groups  []Group
	Actors  Actors // those that users wrote
	Nodes   []Node
}

// A Device is one of the engine's, with its actor's mailbox.
type Device struct {
	Name, FullName string
	Label          string   // stands for it in metrics
	Replicas       []string // of a parallel device
	Queued         int
	Busy           bool
}

// A Queue is an actor's mailbox.
type Queue struct {
	Actor  string
	Queued int
	Busy   bool // the actor is handling a message
}

// A Stream counts the ops that have been issued and have not ended.
type Stream struct {
	ID      uint64
	Started map[string]int // by device
	Waiting int            // for inputs, or for their turn
}

// A Group is what this process knows of a group's rounds.
type Group struct {
	Size, First, Local int  // this process has Local ranks, from First on
	Unresponsive       bool // its actor did not answer, so the rest is empty
	Rounds             []Round
	Device             string   // the parallel device whose group it is, if any
	Replicas           []string // of that device
	// Scopes counts the scopes that are kept in memory. Across processes each
	// rank counts its own, and also its Keys, which are the counts of keys, and
	// the rounds Ahead, which only other ranks have come to.
	Scopes, Keys, Ahead int
	Links               []Link
	Boards              int // in shared memory, that calls hold
}

// A Link is an open connection to another process of a group.
type Link struct {
	First, Local int    // the ranks of that process
	Transport    string // such as "shared memory" or "linux-tcp with TLS"
	Fallback     string // why a process of the same host shares no memory
}

// A Round is an open round. Across processes it is one rank's view, in which a
// rank is missing until word of it has arrived. Ranks are numbered as in the scope.
type Round struct {
	Scope, Key    string
	Collective    string // with what the ranks must agree on
	Come, Missing []int
	Activity      string // across processes, what the rank is doing
}

func (r Round) String() string {
	text := r.Collective
	if r.Key != "" {
		text += fmt.Sprintf(", key %q", r.Key)
	}
	if r.Scope != "" {
		text += ", in " + r.Scope
	}
	text += fmt.Sprintf(": ranks %v wait for ranks %v", r.Come, r.Missing)
	if r.Activity != "" {
		text += "; " + r.Activity
	}
	return text
}

// String has a line for each open round.
func (g Group) String() string {
	name := fmt.Sprintf("group of %d", g.Size)
	if g.Unresponsive {
		return "a group's actor does not answer\n"
	}
	var b strings.Builder
	for _, r := range g.Rounds {
		fmt.Fprintf(&b, "%s: %v\n", name, r)
	}
	return b.String()
}

// String has a line for each thing that waits, so an idle engine's is empty.
func (e Engine) String() string {
	var b strings.Builder
	for _, g := range e.Groups {
		b.WriteString(g.String())
	}
	for _, s := range e.Streams {
		fmt.Fprintf(&b, "stream %d: %d ops wait for others", s.ID, s.Waiting)
		for _, device := range slices.Sorted(maps.Keys(s.Started)) {
			fmt.Fprintf(&b, ", %d started on %s", s.Started[device], device)
		}
		b.WriteByte('\n')
	}
	for _, q := range e.Queues {
		if q.Busy || q.Queued > 0 {
			fmt.Fprintf(&b, "%s is busy, with %d messages queued\n", q.Actor, q.Queued)
		}
	}
	return b.String() + e.Actors.String()
}
