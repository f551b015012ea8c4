package scenarios

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/play"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

func collidingOps(t *trial.Trial) {
	t.Replicas = min(t.Replicas, t.Between(1, 3))
	s := newStage(t)
	switch length, most := trial.Pick(t.Dice, 1, 1, 1000, 10_000), trial.Pick(t.Dice, 3, 3, 40); t.IntN(6) {
	case 0:
		s.collideUpdates()
	case 1:
		s.collideOps(length, most, s.parallel)
	default:
		s.collideOps(length, most, s.cpus...)
	}
}

// collideOps sends at most so many ops at once, which run on their sender or, if they are longer, on the device's worker.
func (s *stage) collideOps(length, most int, devices ...string) {
	x := vector(s.engine.Stream(s.Context()), slices.Repeat([]int64{1}, length))
	collision{goroutines: s.Between(2, 3), times: 100, act: func(ctx context.Context, d *trial.Dice, _, turn int) error {
		on := s.engine.Stream(ctx)
		factor, products := ops.Scalar(on, int64(turn)), make([]ops.Handle, d.Between(1, most))
		for i := range products {
			products[i] = ops.Mul(on.On(trial.Pick(d, devices...)), x, factor)
		}
		for _, h := range products {
			value, err := h.Value(s.Context())
			if err != nil {
				return err
			}
			if got := must(tensor.View[int64](value)); got[0] != int64(turn) || got[len(got)-1] != got[0] {
				return fmt.Errorf("%d times ones gave %d to %d", turn, got[0], got[len(got)-1])
			}
		}
		return nil
	}}.run(s.Trial)
}

func (s *stage) collideUpdates() {
	setup := s.engine.Stream(s.Context()).On(s.parallel)
	v := ops.NewVariable(setup, tensor.Int64)
	s.OK(v.Assign(setup, ops.Scalar(setup, int64(0))).Wait(s.Context()), "Assign")
	var added atomic.Int64
	collision{goroutines: 3, times: 100, act: func(ctx context.Context, _ *trial.Dice, _, _ int) error {
		on := s.engine.Stream(ctx).On(s.parallel)
		err := v.AssignAdd(on, ops.Scalar(on, int64(1))).Wait(s.Context())
		if err == nil {
			added.Add(1)
		}
		return err
	}}.run(s.Trial)
	if got, err := read[int64](s.Context(), v.Read(setup)); s.OK(err, "Read") && got[0] != added.Load() {
		s.Failf("%d additions succeeded, and the variable holds %d", added.Load(), got[0])
	}
}

func collidingRounds(t *trial.Trial) {
	ranks := ranksOf(must(newStageOf(t, 1).engine.NewGroup(t.Between(2, 4))))
	for turn, n := range collideInRounds(t, ranks, 100, trial.Pick(t.Dice, 1, 1, 10_000)) {
		if n%len(ranks) != 0 {
			t.Failf("round %d succeeded on %d of %d ranks", turn, n, len(ranks))
		}
	}
}

func jobCollisions(t *trial.Trial) {
	j := newJob(t)
	if t.OneIn(2) {
		j.addAnyLayout()
	} else { // two levels, in which a rank's result depends on the work of its neighbour
		j.addAlike(2, 2, j.anyTransport())
	}
	j.start()
	for _, length := range []int{1, 3000, 40_000} {
		collideInRounds(t, j.ranks(), 60, length)
	}
	j.awaitNothingKept()
}

// collideInRounds returns how many ranks succeeded in each round. Two rounds alternate, so that what is
// left over from one is wrong in the next.
func collideInRounds(t *trial.Trial, ranks []*collectives.Rank, times, length int) []int {
	ranks = slices.Clone(ranks)
	t.Shuffle(len(ranks), reflect.Swapper(ranks))
	kinds := []round.Kind{round.AllReduce, trial.Pick(t.Dice, round.AllReduce, round.ReduceScatter, round.Broadcast, round.AllGatherInto, round.Reduce)}
	rounds := []*model.Round{model.Draw(t.Dice, kinds[0], len(ranks), length), model.Draw(t.Dice, kinds[1], len(ranks), length)}
	bursts := make([]*play.Burst, len(ranks))
	for i, r := range ranks {
		bursts[i] = play.BurstOf(r, rounds...)
	}
	var mu sync.Mutex
	successes := make([]int, times)
	collision{goroutines: len(ranks), times: times, together: true, act: func(ctx context.Context, _ *trial.Dice, who, turn int) error {
		err := bursts[who].Next(ctx, ranks[who], 0)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			successes[turn]++
		}
		return err
	}}.run(t)
	return successes
}

// An Echo is an actor that does nothing.
type Echo struct{}

// Say returns its request.
func (*Echo) Say(_ *actors.Context, n int) (int, error) { return n, nil }

// collidingCalls has senders wait for the only place in a mailbox, and for a mesh's turn.
func collidingCalls(t *trial.Trial) {
	s := newStageOf(t, 2)
	system := must(actors.New(s.engine))
	t.OK(actors.Register(system, func(*actors.Context, struct{}) (*Echo, error) { return new(Echo), nil }), "Register")
	mesh := must(actors.SpawnMesh[Echo](t.Context(), system, "", actors.EachReplica(s.parallel), struct{}{}, actors.MailboxLimit(1)))
	whole := t.OneIn(4)
	collision{goroutines: 3, times: 100, act: func(ctx context.Context, d *trial.Dice, who, turn int) (err error) {
		n, got := turn*3+who, []int{0}
		for range d.IntN(4) {
			if err := actors.Tell(ctx, mesh.Member(0), (*Echo).Say, n); err != nil {
				return err
			}
		}
		if whole {
			got, err = actors.CallAll(ctx, mesh, (*Echo).Say, n)
		} else {
			got[0], err = actors.Call(ctx, mesh.Member(0), (*Echo).Say, n)
		}
		if err == nil && got[0] != n {
			return fmt.Errorf("the call %d got the reply %d", n, got[0])
		}
		return err
	}}.run(t)
}
