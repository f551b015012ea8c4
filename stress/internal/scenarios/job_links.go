package scenarios

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/play"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// startBehindRelays starts a job whose links may have a delay, and carry rate bytes a second, or any if that is 0.
func startBehindRelays(t *trial.Trial, rate int) *job {
	j := newJob(t)
	j.addAlike(trial.Pick(t.Dice, 2, 2, 3), trial.Pick(t.Dice, 1, 1, 2), cluster.TransportTCP)
	for _, p := range j.processes {
		j.relayTo(p, slowlink.Link{Delay: trial.Pick(t.Dice, 0, 500*time.Microsecond, 2*time.Millisecond), Rate: rate})
	}
	j.start()
	return j
}

// jobSlowLinks has chunks arrive in parts, so that a cancel is likely to find one half read.
func jobSlowLinks(t *trial.Trial) {
	const rate = 200 * mebibyte
	j := startBehindRelays(t, rate)
	j.perform(play.WriteCancelled(t.Dice, len(j.ranks()), 16).Enlarge(t.Dice, 4*mebibyte, rate))
	j.finish(4 * mebibyte)
}

// jobSlowReaders fills the sockets, the windows and what a connection keeps unsent.
func jobSlowReaders(t *trial.Trial) {
	j := startBehindRelays(t, 0)
	stalling, stop := context.WithCancel(t.Context())
	defer stop()
	for _, p := range j.processes {
		d := t.Fork()
		t.Go(func() {
			for range 8 { // and no more, so that nothing hides a hang
				select {
				case <-stalling.Done():
					return
				case <-time.After(time.Duration(d.IntN(20)) * time.Millisecond):
					t.Injected(1)
					p.relay.Stall(time.Duration(d.IntN(30)) * time.Millisecond)
				}
			}
		})
	}
	j.broadcastMany()
	j.performBulk(48 * mebibyte)
	j.finish(8 * mebibyte)
}

// broadcastMany sends more than a socket holds, one way. Each round is too short to be given
// credit, so only the room in the socket can wake a sender.
func (j *job) broadcastMany() {
	ranks := j.ranks()
	drawn := model.Draw(j.Dice, round.Broadcast, len(ranks), j.Between(mebibyte/8, mebibyte/4-1))
	const rounds = 16
	j.Each(rounds*len(ranks), func(i int, _ *trial.Dice) {
		j.OK(checkedCall(j.Context(), drawn, ranks[i/rounds], collectives.Key(fmt.Sprint("one way ", i%rounds))), "one of many broadcasts")
	})
}
