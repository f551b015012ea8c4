package scenarios

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/ops/optim"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

func allOrNone(t *trial.Trial) {
	t.Replicas = min(1<<(bits.Len(uint(t.Replicas))-1), 8) // so that a mean is exact
	s := newStage(t)
	s.takeSteps()
	s.assignTogether(s.perhapsFlaky())
}

// takeSteps trains two parameters with momentum, on numbers so small that nothing is rounded.
// After a step that failed, everything must be as it was, or, after a cancel, one whole step on.
func (s *stage) takeSteps() {
	ctx, length := s.Context(), 2*s.Replicas
	setup := s.stream(ctx, s.Dice)
	params := nn.NewParams(setup, 1)
	a, b := params.New("a", nn.Constant(0), length), params.New("b", nn.Constant(0), length)
	opt := must(optim.New(ctx, setup, params.Variables(), optim.Config{Rule: optim.SGD{Momentum: 0.5}, Rate: optim.Constant(1), Shard: s.OneIn(2)}))
	s.OK(setup.Sync(ctx), "making an optimiser")
	step := func(d ops.Dispatcher, x []ops.Handle) []ops.Handle {
		return []ops.Handle{opt.Step(d, func(d ops.Dispatcher) ops.Handle { return ops.Mul(d, ops.Sub(d, a.Read(d), b.Read(d)), x[0]) })}
	}
	if s.OneIn(2) {
		compiled := must(graph.Trace("step", []ops.Spec{{DType: tensor.Float32, Shape: tensor.Shape{length}}}, step))
		step = func(d ops.Dispatcher, x []ops.Handle) []ops.Handle { return compiled.Call(d, x...) }
	}

	var taken int64
	velocity, wantB := make([]float32, length), make([]float32, length)
	for range 8 {
		rows := make([][]float32, s.Replicas)
		for i := range rows {
			for range length {
				rows[i] = append(rows[i], float32(s.Between(1, 8)))
			}
		}
		err := s.disturbedStep(rows, step)
		on := s.stream(ctx, s.Dice)
		now := must(read[int64](ctx, opt.Steps().Read(on)))[0]
		if whole := now == taken+1; !whole && (now != taken || err == nil) || whole && err != nil && !errors.Is(err, context.Canceled) {
			s.Failf("a step ended with %v, and the count went from %d to %d", err, taken, now)
		} else if whole {
			for i, sum := range model.Reduce(rows, collectives.Sum) {
				velocity[i] = velocity[i]/2 + sum/float32(s.Replicas*length)
				wantB[i] += velocity[i]
			}
		}
		taken = now
		what := fmt.Sprintf("a parameter after %d steps, of which the last ended with %v", taken, err)
		s.OK(s.holds(b.Read(on), wantB, what), what)
		s.OK(s.holds(ops.Sub(on, ops.Scalar(on, float32(0)), a.Read(on)), wantB, what), what)
	}
}

// disturbedStep may give the step a NaN or an input that has failed, or cancel it.
func (s *stage) disturbedStep(rows [][]float32, step func(ops.Dispatcher, []ops.Handle) []ops.Handle) error {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	on, causes := s.stream(ctx, s.Dice), []error{nil}
	x := pack(on, rows)
	switch d := s.Fork(); s.IntN(6) {
	case 0:
		fault := s.Fault()
		x, causes = through(on, x, onReplica(d.IntN(s.Replicas), func() error { return fault })), []error{fault}
	case 1:
		s.Injected(1)
		trial.Pick(d, rows...)[0] = float32(math.NaN())
		x, causes = pack(on, rows), []error{troupe.ErrInvalidArgument}
	case 2, 3:
		s.Injected(1)
		causes = append(causes, context.Canceled)
		defer s.Go(func() {
			d.Linger()
			cancel()
		})()
	}
	err := step(on, []ops.Handle{x})[0].Wait(s.Context())
	s.Caused(err, "a step", causes...)
	s.Caused(on.Sync(s.Context()), "the Sync after a step", causes...) // its handle may fail before its other ops have ended
	return err
}
