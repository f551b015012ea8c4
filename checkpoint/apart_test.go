package checkpoint

import (
	"context"
	"errors"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
)

func TestASplitThatFailsOnOneRankAloneFailsTheOthers(t *testing.T) {
	eng, err := troupe.New()
	if err != nil {
		t.Fatal(err)
	}
	defer eng.Close()
	group, err := eng.NewGroup(2)
	if err != nil {
		t.Fatal(err)
	}
	cause := errors.New("it gave up")
	err = group.Run(t.Context(), func(ctx context.Context, r *collectives.Rank) (err error) {
		meet := func(own *collectives.Rank) error { return collectives.Barrier(ctx, own) }
		if r.ID() == 0 {
			err = apart(ctx, r, saveKey, meet)
		} else if _, err = collectives.Split(ctx, r, 0, 1, collectives.Key(saveKey)); err == nil {
			err = abortApart(r, saveKey, cause) // as if the Split had failed here
		}
		if !errors.Is(err, cause) {
			t.Errorf("rank %d got %v", r.ID(), err)
		}
		return apart(ctx, r, saveKey, meet)
	})
	if err != nil {
		t.Errorf("the next time: %v", err)
	}
}
