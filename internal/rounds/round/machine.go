package round

import "github.com/troupe-engine/troupe/internal/observe/snapshot"

// A Machine decides the rounds of one group, one event at a time. Table is the
// machine of a group that lies in one process.
type Machine interface {
	Arrive(c *Call)
	Cancel(c *Call, cause error)
	CutOff(c *Call)
	Leave(scope any, rank int, cause error)
	Abort(scope any, rank int, cause error) *Failure
	NeedsTick() bool
	Tick()
	Close(cause, refusal error)
	Snapshot() snapshot.Group
}
