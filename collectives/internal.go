package collectives

import (
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// Internal is how other packages of this module make groups. Programs cannot call
// it, and it is outside the promise of compatibility.
func Internal(seal.Key) inner { return inner{} }

type inner struct{}

// NewGroup starts a group's actor. It returns the group as programs see it, and as
// the engine does.
func (inner) NewGroup(cfg groups.Config) (*Group, groups.Group, error) {
	g, err := newGroup(cfg)
	if err != nil {
		return nil, nil, err
	}
	return g, engineGroup{g}, nil
}

// Collective returns how a kind of round moves its data, for those that run a
// machine without a group.
func (inner) Collective(kind round.Kind) *moves.Collective { return &definitions[kind].Collective }

// Defines reports whether a kind of round has a definition.
func (inner) Defines(kind round.Kind) bool { return definitions[kind].defined }
