package roundapi

import (
	"github.com/troupe-engine/troupe/internal/actorapi"
	"github.com/troupe-engine/troupe/internal/snapshot"
)

// ActorName is the name of every group's actor.
const ActorName = "group"

// An Inspection asks a group's actor for its open rounds. It needs room for the
// one answer, and is closed without one if the group has stopped.
type Inspection chan snapshot.Group

// Route implements actorapi.Message, as does Fail.
func (Inspection) Route() actorapi.Route { return actorapi.Route{Exempt: true} }
func (i Inspection) Fail(error)          { close(i) }
