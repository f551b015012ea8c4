package scenarios

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/play"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func (s *stage) group() *collectives.Group { return must(s.engine.NewGroup(s.Replicas)) }

func (s *stage) perform(p play.Play, d *trial.Dice, r *collectives.Rank) {
	if _, err := p.Perform(s.Context(), d, r); err != nil {
		s.Failf("%w", err)
	}
}

// rounds returns the scenario in which two plays with these faults share a group.
func rounds(faults ...play.Fault) func(*trial.Trial) {
	return func(t *trial.Trial) {
		s := newStage(t)
		g := s.group()
		plays := []play.Play{play.Write(t.Dice, t.Replicas, 30, "", faults...), play.Write(t.Dice, t.Replicas, 10, "key", faults...)}
		t.Injected(plays[0].Faults() + plays[1].Faults())
		t.Each(2*t.Replicas, func(i int, d *trial.Dice) { s.perform(plays[i%2], d, g.Rank(i/2)) })
	}
}

func everyCollective(t *trial.Trial) {
	s, n := newStage(t), t.Replicas
	g := s.group()
	keyless, keyed := play.Write(t.Dice, n, 20, ""), play.Write(t.Dice, n, 20, "key")
	halves := []play.Play{play.Write(t.Dice, (n+1)/2, 10, ""), play.Write(t.Dice, max(n/2, 1), 10, "")}
	var ahead []*model.Round
	for range 8 {
		ahead = append(ahead, model.Draw(t.Dice, trial.Pick(t.Dice, round.AllReduce, round.AllGather, round.Broadcast), n, model.Length(t.Dice)))
	}
	t.Each(4*n, func(i int, d *trial.Dice) {
		switch r := g.Rank(i / 4); i % 4 {
		case 0:
			s.perform(keyless, d, r)
		case 1:
			s.perform(keyed, d, r)
		case 2:
			half, err := collectives.Split(t.Context(), r, r.ID()%2, -r.ID(), collectives.Key("split"))
			if t.OK(err, "Split") {
				s.perform(halves[r.ID()%2], d, half)
			}
		default:
			s.startAhead(ahead, d, r)
		}
	})
}

// startAhead starts rounds on one key, and waits for them last to first.
func (s *stage) startAhead(rounds []*model.Round, d *trial.Dice, r *collectives.Rank) {
	var started []*collectives.Pending
	for _, m := range rounds {
		d.Dawdle()
		started = append(started, collectives.Start(s.Context(), r, func(ctx context.Context, r *collectives.Rank) error {
			return checkedCall(ctx, m, r, collectives.Key("ahead"))
		}))
	}
	for i, p := range slices.Backward(started) {
		s.OK(p.Wait(context.Background()), fmt.Sprint("a started ", rounds[i]))
	}
}

// checkedCall returns the call's error, or one for a wrong value.
func checkedCall(ctx context.Context, m *model.Round, r *collectives.Rank, opts ...collectives.Option) error {
	b := m.Buffers(r.ID())
	got, err := m.Call(ctx, r, b, opts...)
	if err != nil {
		return err
	}
	return m.Check(r.ID(), b, got)
}

func (s *stage) drawAllReduces(d *trial.Dice, count int) (rounds []*model.Round) {
	for range count {
		rounds = append(rounds, model.Draw(d, round.AllReduce, s.Replicas, model.Length(d)))
	}
	return rounds
}

func forks(d *trial.Dice, n int) (dice []*trial.Dice) {
	for range n {
		dice = append(dice, d.Fork())
	}
	return dice
}

// goodRun checks that a Run works, as it must after any fault.
func (s *stage) goodRun(g *collectives.Group, d *trial.Dice) error {
	m := s.drawAllReduces(d, 1)[0]
	return g.Run(s.Context(), func(ctx context.Context, r *collectives.Rank) error { return checkedCall(ctx, m, r) })
}
