package collectives_test

import (
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

func TestEveryKindOfRoundHasAWholeDefinition(t *testing.T) {
	inside := collectives.Internal(seal.Key{})
	for kind := range round.NumKinds {
		d := inside.Collective(kind)
		takesTurn := kind != round.Run && kind != round.Open && kind != round.Accept
		for problem, found := range map[string]bool{
			"has no definition":                          takesTurn && !inside.Defines(kind),
			"has both Pass and Collect":                  d.Pass != nil && d.Collect != nil,
			"works only in one process, or only between": (d.Pass != nil || d.Collect != nil) != (d.Stages != nil),
			"has only one of Inline and Unpack":          (d.Inline != moves.NotInline) != (d.Unpack != nil),
			"is reduced inline, and has no op":           d.Inline == moves.InlineReduced && !kind.Reduces(),
			"is left out of the metrics":                 d.MovesData() && !kind.Observed(),
			"admits a rank that is out of step":          d.MovesData() && !kind.NeedsStep(),
		} {
			if found {
				t.Errorf("%v %s", kind, problem)
			}
		}
	}
}
