package groups

import (
	"context"
	"errors"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// ActorName is the name of every group's actor.
const ActorName = "group"

// An Inspection asks a group's actor for its open rounds. It needs room for the
// one answer, and is closed without one if the group has stopped.
type Inspection chan snapshot.Group

// Route implements messaging.Message. A full mailbox refuses an inspection, or
// polling a group that is stuck would queue them without end.
func (Inspection) Route() messaging.Route { return messaging.Route{} }

// Fail implements messaging.Message.
func (i Inspection) Fail(err error) {
	if errors.Is(err, errs.ResourceExhausted) {
		i <- snapshot.Group{Unresponsive: true}
	}
	close(i)
}

// Await returns what a group says of itself, or false if the group has stopped.
func (i Inspection) Await(ctx context.Context) (group snapshot.Group, open bool) {
	select {
	case group, open = <-i:
		return group, open
	case <-ctx.Done():
	}
	select {
	case group, open = <-i: // it answered or stopped while another was being waited for
		return group, open
	default:
		return snapshot.Group{Unresponsive: true}, true
	}
}
