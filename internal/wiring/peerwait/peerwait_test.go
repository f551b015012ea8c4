package peerwait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestAWaitEndsAtItsLimit(t *testing.T) {
	for heartbeat, want := range map[time.Duration]time.Duration{0: 10 * time.Second, time.Second: 10 * time.Second, time.Hour: time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			ctx, cancel := WithLimit(t.Context(), ConnectLimit(heartbeat))
			defer cancel()
			<-ctx.Done()
			if took := time.Since(began); took != want || context.Cause(ctx) != context.DeadlineExceeded {
				t.Errorf("with a heartbeat limit of %v it ended after %v: %v", heartbeat, took, context.Cause(ctx))
			}
		})
	}
}
