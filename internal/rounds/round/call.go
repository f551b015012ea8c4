package round

import "time"

// TicksPerTimeout is how many times Tick is called in a group's timeout.
const TicksPerTimeout = 8

// A Call is one rank's side of one round. From Arrive until it is finished or
// committed, only the machine may touch it.
type Call struct {
	// What another rank's core needs of an ordinary call comes first, in few cache lines.
	Last  int // after success, the rank that arrived last, or Nobody if that is not known
	Owner any // for whoever receives the effects
	Desc
	Buffers

	Scope any // the machine's own handle
	Rank  int
	Key   string

	From, To int // the two ends of a Transfer, or From is AnySender; From is also whose Open an Accept takes
	Part     int // its length in a partitioned round, colour in a Split, seat in a Transfer, or how many parts a Gather returns
	At       int // where this rank's part lies inside its whole, or Apart; its order in a Split; the bytes in a receiver's Dst, or Apart if it has none

	Blocking bool // a second blocking call on its key is an error
	Timed    bool // the group's timeout applies

	// Invalid is a bad argument, and Withdrawn a cancel or abort that came
	// before the call did. Either way the call takes its turn.
	Invalid, Withdrawn error

	Holder any   // stands for a Run, Open or Accept once it has finished; not nil
	Among  []int // the ranks that an Open is for, in their new order; nil means all
	Admission
	Contributors []int // set in a quorum round that commits

	// Across processes only.
	InWork bool    // it was made by the work that this process has begun
	State  any     // the machine's record of the call
	Ballot *Ballot // set once an Atomic call has voted: the membership has the last word

	round     *round
	expiresAt uint64
}

// A Ballot names the verdict of one Atomic round, within a generation.
type Ballot struct {
	Origin int
	Serial uint64
}

// Apart is the Call.At of a part that does not overlap its whole.
const Apart = -1

// Buffers are a call's data. A Table looks only at their lengths.
type Buffers struct {
	Dst, Src []byte
	Parts    [][]byte // what a Scatter or AllToAll sends, by receiver
	Tag      int

	Got  [][]byte // allocated results, by sender
	Tags []int

	Filled int // how many bytes of its Dst a receiver got
}

// An Admission is the scope that a Run, Open, Accept or Split has led to.
type Admission struct {
	NewScope any
	NewRank  int
	NewSize  int
	Opener   int   // its number in the scope
	Members  []int // across processes, each one's rank in the whole group
	Payload  []byte
	Deadline time.Time // zero if the opener has none
}

// Effects carries out a machine's decisions. Its methods must not call the
// machine.
type Effects interface {
	// Finish ends a call, with success if f is nil.
	Finish(c *Call, f *Failure)
	// Commit moves the data of calls, which are in rank order, and ends them.
	// last is the one whose arrival decided it, or nil. The slice is lent.
	Commit(calls []*Call, last *Call)
	// Interrupt cancels the context of the scope that a call with that Holder was admitted to.
	Interrupt(holder any, cause error)
	// Release says that the scope that such a call began has ended.
	Release(holder any)
	// FellBehind says that a rank of the group has been left out of a scope for being slow.
	FellBehind(rank int, cause error)
}
