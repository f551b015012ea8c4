package troupe

import (
	"context"
	"testing"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
)

func TestOnlyASilentGroupIsUnresponsive(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 64 { // a select picks among its ready cases at random
		answer := make(groups.Inspection, 1)
		if group, open := awaitInspection(ctx, answer); !open || !group.Unresponsive {
			t.Fatalf("a silent group gave %+v, %v", group, open)
		}
		answer <- snapshot.Group{}
		if group, open := awaitInspection(ctx, answer); !open || group.Unresponsive {
			t.Fatalf("a group that answered gave %+v, %v", group, open)
		}
		close(answer)
		if group, open := awaitInspection(ctx, answer); open {
			t.Fatalf("a stopped group gave %+v", group)
		}
	}
}
