package groups_test

import (
	"context"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestOnlyASilentGroupIsUnresponsive(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 64 { // a select picks among its ready cases at random
		answer := make(groups.Inspection, 1)
		if group, open := answer.Await(ctx); !open || !group.Unresponsive {
			t.Fatalf("a silent group gave %+v, %v", group, open)
		}
		answer <- snapshot.Group{}
		if group, open := answer.Await(ctx); !open || group.Unresponsive {
			t.Fatalf("a group that answered gave %+v, %v", group, open)
		}
		close(answer)
		if group, open := answer.Await(ctx); open {
			t.Fatalf("a stopped group gave %+v", group)
		}
	}
}
