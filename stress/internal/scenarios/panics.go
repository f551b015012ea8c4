package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// A flaky device runs ops on the CPU, after asking its hook.
type flaky struct{ hook func(*devices.Call) error }

func (flaky) CopyIn(_ context.Context, t *tensor.Tensor) (devices.Buffer, error) { return t, nil }
func (flaky) Close() error                                                       { return nil }

func (flaky) CopyOut(_ context.Context, b devices.Buffer) (*tensor.Tensor, error) {
	return b.(*tensor.Tensor), nil
}

func (f flaky) Execute(_ context.Context, call *devices.Call) ([]devices.Buffer, error) {
	return nil, cmp.Or(f.hook(call), errors.ErrUnsupported)
}

// withFlakyReplica returns a parallel device in which a flaky device takes the
// place of one CPU.
func (s *stage) withFlakyReplica(name string, d *trial.Dice, hook func(*devices.Call) error) string {
	s.OK(s.engine.AddDevice(name, flaky{hook}), "AddDevice")
	members := slices.Clone(s.cpus)
	members[d.IntN(len(members))] = name
	return must(s.engine.Parallel(members...))
}

func panics(t *trial.Trial) {
	s := newStage(t)
	g := s.group()
	t.Each(3, func(i int, d *trial.Dice) {
		for round := range 4 {
			misbehave, want := s.crash(d)
			switch i {
			case 0:
				sum, _ := s.sumOfSquares(s.stream(t.Context(), d), d, onReplica(d.IntN(t.Replicas), misbehave))
				t.Caused(sum.Wait(t.Context()), "an all-reduce whose kernel crashed", want)
			case 1:
				s.crashingDevice(fmt.Sprint("FLAKY:", round), d, misbehave, want)
			default:
				s.crashingReducer(g, d, misbehave, want)
			}
			s.goodJob(d, "a crash")
			t.OK(s.goodRun(g, d), "the Run after a crash")
		}
	})
}

// crashingDevice also checks that the device works afterwards.
func (s *stage) crashingDevice(name string, d *trial.Dice, misbehave func() error, want error) {
	device := s.withFlakyReplica(name, d, func(call *devices.Call) error {
		if call.Op.Name() == "Hook" {
			return misbehave()
		}
		return nil
	})
	on := s.stream(s.Context(), d).On(device)
	sum, _ := s.sumOfSquares(on, d, func(*ops.KernelContext) error { return nil })
	s.Caused(sum.Wait(s.Context()), "an all-reduce whose device crashed", want)
	sum, right := s.sumOfSquares(on, d, nil)
	s.OK(s.holds(sum, right, "the next all-reduce on a device that crashed"), "the next all-reduce on a device that crashed")
}

func (s *stage) crashingReducer(g *collectives.Group, d *trial.Dice, misbehave func() error, want error) {
	if s.Replicas == 1 { // nothing is merged
		return
	}
	reducer := model.Adder
	reducer.Merge = func(_, _ []float32) ([]float32, error) { return nil, misbehave() }
	next := s.drawAllReduces(d, 1)[0]
	s.OK(g.Run(s.Context(), func(ctx context.Context, r *collectives.Rank) error {
		_, err := collectives.AllReduceValue(ctx, r, []float32{1}, reducer)
		s.Caused(err, "a round whose reducer crashed", want)
		return checkedCall(ctx, next, r)
	}), "the round after a reducer crashed")
}
