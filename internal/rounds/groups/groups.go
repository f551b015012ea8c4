// Package groups declares how the engine, its devices and the mesh use a group:
// its Config, and rounds that do not block. Package collectives implements it.
package groups

import (
	"context"
	"time"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// Defaults for a Config.
const (
	DefaultTimeout    = 5 * time.Minute
	DefaultScopeLimit = 4096
)

// Config describes a group.
type Config struct {
	System     messaging.System
	Observer   *observe.Observer // is told of rounds; may be nil
	Size       int
	Timeout    time.Duration // for calls with no deadline; 0 turns it off
	ScopeLimit int           // open Runs and Opens; 0 means DefaultScopeLimit
	OnClose    func()        // if set, called once when the group has closed
	Remote     *Remote       // set if some ranks are in other processes

	// Set by a parallel device, for snapshots.
	Device   string
	Replicas []string
}

// A Group is the inside of a *collectives.Group.
type Group interface {
	// NewScope returns a set of rounds of its own, in a group that lies in one
	// process. It needs no closing.
	NewScope() Scope
	// NewSeries is NewScope for a group that spans processes. It meets the other
	// processes' n-th, and ends when it is garbage. ctx only says whether it is [InWork].
	NewSeries(ctx context.Context) Series
	// Received counts the messages that the group's actor has been handed.
	Received() uint64
	// Tell runs f as a message to the group's actor, unless that has stopped.
	Tell(f func())
	// CloseWith is Close with other errors for open calls and for later ones.
	CloseWith(cause, refusal error)
	// Close fails open rounds with errs.Interrupted, waits for those that have
	// committed, and stops the actor.
	Close()
}

// A Scope is a set of rounds. Its methods never block. Their callbacks run
// exactly once, on any goroutine, perhaps before the method returns, and must
// be quick.
type Scope interface {
	// Start makes rank's next call. A failed round's error is a
	// *collectives.RoundError. After done, the buffers are not touched.
	Start(rank int, req Request, done func(Result, error))
	// Abort fails the scope's open rounds and all later ones with cause, blaming
	// rank (or -1). done gets the error of the round that was open, which names
	// the missing ranks, or cause itself if none was.
	Abort(rank int, cause error, done func(error))
}

// A Request is one rank's side of a round. Its Kind is one that devices run:
//
//	AllReduce      Src into Dst
//	Broadcast      the root's Dst into every other Dst; the root's is only read
//	AllGather      every Src into Result.Parts
//	ReduceScatter  consecutive pieces of the reduced Src into each Dst
//	AllToAll       Parts[j] into rank j's Result.Parts
type Request struct {
	Kind round.Kind
	Type elem.Type
	Op   elem.Op
	Root int
	// Shape is text that every rank must agree on, such as "[2 3]" or "[? 3]".
	// A mismatch quotes it.
	Shape    string
	Dst, Src []byte
	Parts    [][]byte
	// Tag reaches every rank's Result in an AllGather or AllToAll. It carries
	// the length of an axis, which the bytes of an empty tensor do not give.
	Tag int
	// HasDeadline says that the caller will Abort at a deadline of its own, so
	// the group's timeout does not apply.
	HasDeadline bool
}

// A Result holds what a round allocated, by rank. Its owner may keep it.
type Result struct {
	Parts [][]byte
	Tags  []int
}
