package groups

import "context"

// A Series is a set of rounds across processes, each with a key that is used
// once. So they may come in any order, and aborting one spares the rest. Every
// rank must start or abort each of them.
type Series interface {
	// Place tells where this process is in the group.
	Place() Place
	// Round returns one round of all ranks, for count of this process's, from
	// first on.
	Round(key string, first, count int) Scope
	// Across returns one round among the i-th ranks of all processes, where i is
	// below Place().Fewest. A rank's number in it is its process's.
	Across(key string, i int) Scope
}

// A Poller is a Scope whose messages come from other processes.
type Poller interface {
	// Poll is that of the group's [Network]. The round ends with or without it.
	Poll(ctx context.Context, bytes int, ready func() bool)
}

// A Place is one process's share of a group.
type Place struct {
	First, Local, Size int // of ranks
	Process, Processes int
	Fewest             int // ranks in any process
}
