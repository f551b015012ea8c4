package mesh

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// The test makes the checks itself, so that no timer decides.
func TestOnlyALinkThatIgnoresAPingIsSilent(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		j := newJob(t, kind, []int{1, 1}, ranktest.Options{})
		v, l := j.stallAfter(1, 8<<10), j.meshes[0].links[1]
		defer v.open()
		open := func(payloadBytes int) {
			s, err := collectives.Open(t.Context(), j.ranks[0], make([]byte, payloadBytes))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { s.Leave(nil) })
		}
		open(1)
		if _, err := collectives.Accept(t.Context(), j.ranks[1], 0); err != nil {
			t.Fatal(err)
		}
		for range 3 * checksPerLimit { // it is pinged once, and is then idle
			for l.checkSilence(); l.silence.pinged.Load(); {
				runtime.Gosched()
			}
		}

		open(16 << 10)
		<-v.reached
		checks := 0
		for ; len(j.suspicion) == 0 && checks < checksPerLimit; checks++ {
			l.checkSilence()
		}
		if checks != 1+silentChecks || !strings.Contains((<-j.suspicion).Error(), "nothing has arrived") {
			t.Errorf("the link was given up after %d checks", checks)
		}
	})
}

func TestAProcessThatDoesNotReadIsLeftOutOfScopesUntilItHasCaughtUp(t *testing.T) {
	testenv.Slow(t)
	j := newJob(t, channel.Kinds()[0], []int{1, 1, 1}, ranktest.Options{})
	v, frozen := j.stallAfter(2, 8<<10), j.meshes[0].links[2]
	defer v.open()
	payload := make([]byte, 1<<20)
	// request returns the root's error. The shards must have taken every earlier scope.
	request := func(quorum int, cutoff time.Duration, shards ...int) error {
		gather := func(ctx context.Context, r *collectives.Rank) error {
			_, err := collectives.Gather(ctx, r, []int{1}, 0, collectives.Quorum(quorum, cutoff, nil))
			return err
		}
		opened, err := collectives.Open(t.Context(), j.ranks[0], payload)
		if err != nil {
			return err
		}
		defer opened.Leave(context.Canceled)
		pending := []*collectives.Pending{collectives.Start(t.Context(), opened.Rank(), gather)}
		for _, shard := range shards {
			s, err := collectives.Accept(t.Context(), j.ranks[shard], 0)
			if err != nil {
				return err
			}
			defer s.Leave(nil)
			pending = append(pending, collectives.Start(t.Context(), s.Rank(), gather))
		}
		for _, p := range pending {
			<-p.Done()
		}
		return pending[0].Wait(t.Context())
	}
	for range 100 {
		if err := request(2, 0, 1); err != nil {
			t.Fatal(err)
		}
	}
	if err := request(3, time.Hour, 1); !errors.Is(err, troupe.ErrUnavailable) || !strings.Contains(err.Error(), "rank 2: it fell behind") {
		t.Errorf("a request that needs it gave %v", err)
	}
	if waiting := frozen.backlog.Load(); waiting > 66<<20 || len(j.suspicion) > 0 {
		t.Errorf("%d bytes wait for it, and %d links have broken", waiting, len(j.suspicion))
	}

	v.open()
	if err := j.run(t.Context(), func(ctx context.Context, r *collectives.Rank) error {
		_, err := collectives.AllToAll(ctx, r, [][]byte{payload, payload, payload})
		return err
	}); err != nil {
		t.Fatal(err)
	}
	if err := request(3, time.Hour, 1, 2); err != nil {
		t.Errorf("once it had caught up: %v", err)
	}
}

func TestACheckReadsWhatAStarvedReaderHasNot(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		j := newJob(t, kind, []int{1, 1}, ranktest.Options{})
		s, err := collectives.Open(t.Context(), j.ranks[0], nil)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Leave(nil)
		if _, err := collectives.Accept(t.Context(), j.ranks[1], 0); err != nil {
			t.Fatal(err)
		}
		l := j.meshes[0].links[1]
		c := l.open.Load()
		if !c.polls || c.ring != nil {
			return
		}
		c.channel.Mute(true) // so the reader is not woken
		defer c.channel.Mute(false)
		l.checkSilence()
		for l.checkSilence(); l.silence.pinged.Load(); l.checkSilence() {
			l.mu.Lock()
			l.silence.quiet = 0 // the pong takes as long as it takes
			l.mu.Unlock()
			runtime.Gosched()
		}
		if len(j.suspicion) > 0 {
			t.Error(<-j.suspicion)
		}
	})
}
