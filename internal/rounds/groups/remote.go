package groups

import (
	"context"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Remote is what a group needs when it spans processes.
type Remote struct {
	First, Local int // this process has Local ranks, from First on
	Network      Network
	// ProcessOf returns the number that people know a rank's process by. It may be nil.
	ProcessOf func(rank int) int
}

// A Network decides rounds and moves their bytes.
type Network interface {
	// Start returns the machine for the group's actor, and the group's own scope.
	Start(Effects) (machine round.Machine, root any)
	// NewScope returns the scope that meets the other processes' n-th.
	NewScope() any
	// NewAcross is NewScope among the i-th ranks of all processes. The group's
	// actor sets *scope, before it takes any later message.
	NewAcross(i int, scope *any)
	// Enter puts rank in the scope with that serial, which members share. The group's
	// actor calls it. It is for a group in which NewScope and NewAcross are never called.
	Enter(serial uint64, members []int, rank int) (scope any)
	// Place tells where this process is in the group.
	Place() Place
	// Links says what carries the bytes to each process that this one is connected to.
	Links() []snapshot.Link
	// Poll reads the network on a waiter's goroutine, until ready or the end of ctx,
	// or for a time that grows a little with the bytes of its call.
	Poll(ctx context.Context, bytes int, ready func() bool)
	// Sleeping says that a call begins, or ends, waiting without polling.
	Sleeping(begins bool)
	// Decide proposes a verdict, and returns the one that was written first.
	Decide(ctx context.Context, ballot round.Ballot, commit bool) (bool, error)
}

// Effects is what a group does for its Network's machine.
type Effects interface {
	// Finish ends a call, with a failure or with nil, as in round.Effects.
	Finish(c *round.Call, f *round.Failure)
	// Interrupt cancels the context of the scope that a call with that Holder was admitted to.
	Interrupt(holder any, cause error)
	// Release says that the scope that such a call began has ended.
	Release(holder any)
	// FellBehind says that a rank has been left out of a scope for being slow.
	FellBehind(rank int, cause error)
	// Collective returns how a kind of round moves its data.
	Collective(kind round.Kind) *moves.Collective
	// Pass is that of netround.World.
	Pass(collective *moves.Collective, calls []*round.Call, last *round.Call)
	// Delegate runs work off the actor, on c's own goroutine if one waits. The
	// group does not close before work has returned.
	Delegate(c *round.Call, work func(ctx context.Context))
}
