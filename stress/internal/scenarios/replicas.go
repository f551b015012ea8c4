package scenarios

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

func replicaLoop(t *trial.Trial) {
	s := newStage(t)
	for range 10 {
		ctx, cancel := context.WithCancelCause(t.Context())
		on := s.stream(ctx, t.Dice)
		switch t.IntN(3) {
		case 0:
			fault, d := t.Fault(), t.Fork()
			sum, _ := s.sumOfSquares(on, t.Dice, onReplica(t.IntN(t.Replicas), func() error {
				d.Dawdle()
				return fault
			}))
			t.Caused(sum.Wait(t.Context()), "an all-reduce whose replica failed", fault)
			t.Caused(on.Sync(t.Context()), "the first Sync", fault)
			t.OK(on.Sync(t.Context()), "the second Sync")
		case 1:
			fault, d := t.Fault(), t.Fork()
			cancelled := t.Go(func() {
				d.Linger()
				cancel(fault)
			})
			sum, want := s.sumOfSquares(on, t.Dice, nil)
			t.Caused(s.holds(sum, want, "a cancelled all-reduce"), "a cancelled all-reduce", nil, fault)
			cancelled()
		}
		cancel(nil)
		s.goodJob(t.Dice, "a fault")
	}
}

// nestedDevices works on a grid: a device whose members are parallel themselves.
func nestedDevices(t *trial.Trial) {
	width := trial.Pick(t.Dice, 2, 2, 3)
	height := max(t.Replicas/width, 2)
	t.Replicas = width * height
	s := newStage(t)
	var members []string
	for row := range slices.Chunk(s.cpus, width) {
		members = append(members, must(s.engine.Parallel(row...)))
	}
	s.parallel = must(s.engine.Parallel(members...))

	t.Each(3, func(_ int, d *trial.Dice) {
		for range 5 {
			on := s.stream(t.Context(), d)
			rows := model.Rows(d.Uint64(), t.Replicas, d.Between(1, 20))
			x := ops.Split(on, vector(on, slices.Concat(rows...)), 0)
			var fault error
			if d.OneIn(3) {
				fault = t.Fault()
				x = through(on, x, onReplica(d.IntN(t.Replicas), func() error { return fault }))
			}
			for level, inTeam := range []func(a, b int) bool{
				func(a, b int) bool { return a%width == b%width },
				func(a, b int) bool { return a/width == b/width },
			} {
				sums := ops.Join(on, ops.AllReduce(on, x, collectives.Sum, ops.Level(level)), 0)
				what := fmt.Sprintf("an all-reduce at level %d of %d by %d replicas", level, height, width)
				t.Caused(s.holds(sums, teamSums(rows, inTeam), what), what, fault)
			}
			all := ops.AllGather(on, x)
			t.Caused(s.holds(all, slices.Concat(rows...), "a nested all-gather"), "a nested all-gather", fault)
		}
	})
}

// teamSums returns, end to end, the sum of each replica's team.
func teamSums(rows [][]float32, inTeam func(a, b int) bool) (sums []float32) {
	for a := range rows {
		var team [][]float32
		for b, row := range rows {
			if inTeam(a, b) {
				team = append(team, row)
			}
		}
		sums = append(sums, model.Reduce(team, collectives.Sum)...)
	}
	return sums
}

// gradients differentiates the sum of w·x over all replicas, whose gradient in
// the shared w is the sum of their x.
func gradients(t *trial.Trial) {
	s := newStage(t)
	const length = 5
	setup := s.stream(t.Context(), t.Dice)
	w := ops.NewVariable(setup, tensor.Float32, length)
	t.OK(w.Assign(setup, vector(setup, model.Row(t.Seed, 0, length))).Wait(t.Context()), "Assign")
	t.Each(3, func(_ int, d *trial.Dice) {
		for range 5 {
			on := s.stream(t.Context(), d)
			rows := model.Rows(d.Uint64(), t.Replicas, length)
			x := pack(on, rows)
			var fault error
			if d.OneIn(3) {
				fault = t.Fault()
				x = through(on, x, onReplica(d.IntN(t.Replicas), func() error { return fault }))
			}
			tape := autodiff.NewTape(on)
			tape.WatchShared(w.Handle())
			gradient := tape.Gradient(ops.Sum(tape, ops.Mul(tape, w.Read(tape), x)), w.Handle())[0]
			t.Caused(s.holds(gradient, model.Reduce(rows, collectives.Sum), "a gradient"), "a gradient", fault)
			t.Caused(w.AssignSub(on, gradient).Wait(t.Context()), "an update by a gradient", fault)
		}
	})
}
