package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// starvations counts the iterations of jobSilence that ended early, for the report.
type starvations struct{ atomic.Int64 }

func (s *starvations) String() string {
	return fmt.Sprintf("job-silence: %d iterations ended early, since a process lost its lease", s.Load())
}

func (s *starvations) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]int64{"ended_early": s.Load()})
}

func (s *starvations) jobSilence(t *trial.Trial) {
	if t.Figures = s; !silenceALink(t) && t.Failure() == nil {
		s.Add(1)
	}
}

// silenceALink has the link between processes 1 and 2 drop what is sent, while their heartbeats
// reach the keeper. All must get an error, and take part again.
func silenceALink(t *trial.Trial) (finished bool) {
	j := newJob(t)
	j.config.HeartbeatLimit = 800 * time.Millisecond
	j.addAlike(t.Between(3, 4), t.Between(1, 2), cluster.TransportTCP)
	j.relayTo(j.processes[1], slowlink.Link{})
	j.relayTo(j.processes[2], slowlink.Link{})
	if err := j.tryToStart(); err != nil {
		t.Caused(err, "Join", collectives.ErrPeerLost)
		return false
	}
	seed := t.Uint64()
	if !j.inEachUnlessStarved("rounds", func(p *process) error { return p.useEveryLink(seed, 2) }) {
		return false
	}

	t.Injected(1)
	pause := time.Duration(t.IntN(5000)) * time.Microsecond
	t.Go(func() {
		time.Sleep(pause)
		j.processes[1].relay.Silence(0)
		j.processes[2].relay.Silence(0)
	})
	regrouped := j.inEachUnlessStarved("Regroup", func(p *process) error {
		t.Caused(p.useEveryLink(seed+1, math.MaxInt), "rounds over a silent link", collectives.ErrPeerLost)
		_, err := p.node.Regroup(t.Context())
		return err
	})
	return regrouped && j.inEachUnlessStarved("rounds after Regroup", func(p *process) error { return p.useEveryLink(seed+2, 4) })
}

// useEveryLink makes so many rounds, or ends at the first error.
func (p *process) useEveryLink(seed uint64, rounds int) error {
	return p.node.Run(p.Context(), func(ctx context.Context, r *collectives.Rank) (err error) {
		for i, d := 0, trial.NewDice(seed); i < rounds && err == nil; i++ {
			kind := []round.Kind{round.AllToAll, round.AllReduce}[i%2]
			err = checkedCall(ctx, model.Draw(d, kind, r.Size(), trial.Pick(d, 10, 10, mebibyte/8)), r)
		}
		return err
	})
}

// inEachUnlessStarved reports whether f succeeded in all processes. With a short heartbeat limit,
// a busy machine can cost one its lease. That alone excuses a lost peer.
func (j *job) inEachUnlessStarved(what string, f func(p *process) error) bool {
	failures := make([]error, len(j.processes))
	j.each(func(p *process, _ *trial.Dice) { failures[p.config.Rank] = f(p) })
	starved := slices.ContainsFunc(j.processes, func(p *process) bool { return p.node.Health() != nil })
	for _, err := range failures {
		if starved {
			j.Caused(err, what, nil, collectives.ErrPeerLost)
		} else {
			j.OK(err, what)
		}
	}
	return !starved && j.Failure() == nil
}
