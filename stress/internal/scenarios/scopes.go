package scenarios

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func manyScopes(t *trial.Trial) {
	s := newStage(t)
	g := s.group()
	t.Each(4, func(i int, d *trial.Dice) {
		for range 5 {
			if i == 0 {
				s.openedScope(g, d)
			} else {
				s.failingRun(g, d)
			}
			t.OK(s.goodRun(g, d), "the Run after one that failed")
		}
	})
}

// crash returns a way for a user's function to fail, and what its error matches.
func (s *stage) crash(d *trial.Dice) (misbehave func() error, want error) {
	fault := s.Fault()
	switch d.IntN(3) {
	case 0:
		return func() error { panic(fault) }, fault
	case 1:
		return func() error { runtime.Goexit(); return nil }, troupe.ErrInternal
	}
	return func() error { return fault }, fault
}

// failingRun has one rank fail between two rounds. The others answer with errors
// of their own, which must not take the place of the first.
func (s *stage) failingRun(g *collectives.Group, d *trial.Dice) {
	rounds, dice := s.drawAllReduces(d, 3), forks(d, s.Replicas)
	culprit, at := d.IntN(s.Replicas), d.IntN(len(rounds))
	misbehave, want := s.crash(d)
	err := g.Run(s.Context(), func(ctx context.Context, r *collectives.Rank) error {
		for i, m := range rounds {
			if dice[r.ID()].Dawdle(); r.ID() == culprit && i == at {
				return misbehave()
			}
			if err := checkedCall(ctx, m, r); err != nil {
				s.Caused(err, "a round in a Run that failed", want)
				return errors.New("an echo of another rank's failure")
			}
			if i >= at {
				s.Failf("%v succeeded on rank %d, and rank %d never came", m, r.ID(), culprit)
			}
		}
		return nil
	})
	s.Caused(err, "a Run whose rank failed", want)
}

// openedScope has the opener cancel once every rank has accepted.
func (s *stage) openedScope(g *collectives.Group, d *trial.Dice) {
	first := model.Draw(d, round.Barrier, s.Replicas, 0)
	rounds, opener, fault := s.drawAllReduces(d, 3), d.IntN(s.Replicas), s.Fault()
	payload := fmt.Append(nil, d.Uint64())
	ctx, cancel := context.WithCancelCause(s.Context())
	defer cancel(nil)
	s.EachWith(d, s.Replicas, func(id int, d *trial.Dice) {
		var scope *collectives.Scope
		var err error
		if d.Dawdle(); id == opener {
			scope, err = collectives.Open(ctx, g.Rank(id), payload)
		} else {
			scope, err = collectives.Accept(s.Context(), g.Rank(id), opener)
		}
		if !s.OK(err, "entering a scope") {
			return
		}
		defer scope.Leave(nil)
		if string(scope.Payload()) != string(payload) {
			s.Failf("rank %d got the payload %q, want %q", id, scope.Payload(), payload)
		}
		if s.OK(checkedCall(scope.Context(), first, scope.Rank()), "a scope's first round") && id == opener {
			defer s.Go(func() {
				d.Linger()
				cancel(fault)
			})()
		}
		for _, m := range rounds {
			s.Caused(checkedCall(scope.Context(), m, scope.Rank()), "a round in a cancelled scope", nil, fault)
		}
		<-scope.Context().Done()
		s.Caused(context.Cause(scope.Context()), "the context of a cancelled scope", fault)
	})
}
