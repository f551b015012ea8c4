package round

import "github.com/troupe-engine/troupe/internal/observe/snapshot"

// A Machine decides the rounds of one group, one event at a time. Table is the
// machine of a group that lies in one process.
type Machine interface {
	// Arrive takes a call. It ends exactly once, now or later.
	Arrive(c *Call)
	// Cancel withdraws a call, unless its round is decided.
	Cancel(c *Call, cause error)
	// CutOff says that the cut-off of a quorum round's root has passed.
	CutOff(c *Call)
	// Leave says that rank makes no more calls in a scope or those made from it.
	Leave(scope any, rank int, cause error)
	// Abort fails a scope's open and later calls. It returns the failure of a
	// round that was open, or nil.
	Abort(scope any, rank int, cause error) *Failure
	// NeedsTick reports whether any waiting call is under the group's timeout.
	NeedsTick() bool
	// Tick moves time on, and withdraws the calls that have waited too long.
	Tick()
	// Close fails whatever waits with cause, and later calls with refusal.
	Close(cause, refusal error)
	// Snapshot lists the calls that wait.
	Snapshot() snapshot.Group
}
