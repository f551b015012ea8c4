package troupe_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

func TestSnapshotSaysWhoWaitsForWhom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		inside, err := troupe.Internal(seal.Key{}).Of(f.Engine)
		f.OK(err)
		if text := inside.Snapshot(t.Context()).String(); text != "" {
			t.Errorf("an idle engine waits for:\n%s", text)
		}

		group, err := f.Engine.NewGroup(3)
		f.OK(err)
		collectives.Start(t.Context(), group.Rank(1), func(ctx context.Context, r *collectives.Rank) error {
			return collectives.Barrier(ctx, r, collectives.Key("a\nb"))
		})
		x := enginetest.Nums(f.SP, 1, 2)
		f.OK(x.Wait(t.Context()))
		f.Hold("CPU:1")
		ops.Neg(f.SP, ops.AllReduce(f.SP, x, collectives.Sum))
		synctest.Wait()

		text := inside.Snapshot(t.Context()).String()
		for _, want := range []string{
			`group of 3: barrier, key "a\nb": ranks [1] wait for ranks [0 2]`,
			"group of 2: all-reduce of float32 [], op Sum: ranks [0] wait for ranks [1]",
			"stream 1: 1 ops wait for others, 1 started on " + f.P,
			"CPU:1 is busy, with 1 messages queued",
		} {
			if !strings.Contains(text, want) {
				t.Errorf("the snapshot does not say %q:\n%s", want, text)
			}
		}
	})
}

func TestSnapshotsOfAStuckGroupDoNotPileUp(t *testing.T) {
	f := enginetest.New(t)
	inside, err := troupe.Internal(seal.Key{}).Of(f.Engine)
	f.OK(err)
	config := inside.Rounds()
	config.Size = 1
	_, group, err := collectives.Internal(seal.Key{}).NewGroup(config)
	f.OK(err)
	stuck := make(chan struct{})
	go group.Tell(func() {
		stuck <- struct{}{}
		<-stuck
	})
	<-stuck
	defer close(stuck)
	for range messaging.DefaultMailboxLimit {
		group.Tell(func() {})
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	inside.Snapshot(ctx)
	says(t, inside.Snapshot(ctx).String(), "does not answer", "group is busy, with 65536 messages queued")
}
