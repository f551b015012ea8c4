package collectives

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// A definition says how one kind of round is carried out. Each kind has its own in
// the file that is named after it. docs/extending.md says how to add one.
type definition struct {
	moves.Collective

	// commit, if set, takes the place of the Collective in one process. It must
	// finish every call.
	commit func(a *groupActor, calls []*round.Call, last *round.Call)
	// describeReplica is set for the collectives that devices run. It checks and
	// completes a call that has its buffers, as the collective's function would.
	describeReplica func(c *call, root, size int)

	defined bool
}

// definitions is only read once the package is initialised.
var definitions [round.NumKinds]definition

// define gives a kind its definition. Its result lets it stand in a declaration.
func define(kind round.Kind, d definition) struct{} {
	if definitions[kind].defined {
		panic(fmt.Sprintf("collectives: %v is defined twice", kind))
	}
	d.defined = true
	definitions[kind] = d
	return struct{}{}
}
