// Package collectives lets the ranks of a group reduce and exchange plain Go
// slices. Get a [Group] from an engine, and call [Group.Run].
//
// # Which calls meet
//
// A rank's n-th call with a [Key] meets the other ranks' n-th call with that
// key, and together they are a round. No key is the empty key. Goroutines may
// share a [Rank] if their keys differ. A rank that will skip a call must
// [Abort] it. Each Run, and each [Scope], has rounds and counts of its own.
//
// # Failure
//
// A round checks that the ranks agree on the collective, element type, length,
// op, root and [Step]. A mismatch, or one rank's cancel, deadline or bad
// argument, fails the round on every rank with a [*RoundError] that has the
// same cause. It costs that round only: there is nothing to reset, and a rank
// that comes late gets the error of the round that it missed.
//
// A call whose context has no deadline gets the group's timeout, 5 minutes
// unless the engine changes it. [Receive], [ReceiveInto], [ReceiveAny] and
// [Accept] are exempt.
//
// In one process, a round that fails leaves every dst untouched, and one that
// all ranks have reached succeeds on all, even if a context ends meanwhile.
//
// # Buffers
//
// dst may be src, but partial overlap is refused. Otherwise src is only read.
// Once a call has returned, its buffers are never touched again.
//
// # Numbers
//
// The same inputs give the same bits on every rank and in every run. Ranks are
// combined as a pairwise tree, split at the largest power of two below their
// count: five give ((0+1)+(2+3))+4.
package collectives
