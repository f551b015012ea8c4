package trial

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// Snapshot looks into an engine.
func Snapshot(engine *troupe.Engine) snapshot.Engine {
	inside, err := troupe.Internal(seal.Key{}).Of(engine)
	if err != nil {
		panic(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return inside.Snapshot(ctx)
}

// Describe says what an engine waits for, and what its groups keep.
func Describe(engine *troupe.Engine) string {
	s := Snapshot(engine)
	text := s.String()
	for _, g := range s.Groups {
		if g.Scopes > g.Local || g.Ahead+g.Boards > 0 {
			text += fmt.Sprintf("group of %d, at rank %d: keeps %d scopes, %d rounds of other ranks and %d boards\n", g.Size, g.First, g.Scopes, g.Ahead, g.Boards)
		}
	}
	for _, n := range s.Nodes {
		if len(n.Open) > 1 {
			text += fmt.Sprintf("process %d has the generations %v open\n", n.Process, n.Open)
		}
	}
	return text
}
