package remote_test

import (
	"context"
	"testing"

	"github.com/troupe-engine/troupe"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestAssignAllLandsOnEveryWorkerOrOnNone(t *testing.T) {
	s := newSite(t)
	par := s.Parallel(cpu(1), cpu(2))
	p := s.S.On(par)
	variables := []ops.Variable{variable(p, 0), variable(p, 0), variable(p, 0)}
	unchanged := func() {
		t.Helper()
		s.each(variables[0].Read(p), 1, 2)
		s.each(variables[1].Read(p), 3, 3)
		s.each(variables[2].Read(p), 4, 4)
	}
	// The values are on the replicas, on the client and on one of the workers.
	s.Reads(ops.AssignAll(p, variables, []ops.Handle{Nums(p, 1, 2), Num(p, 3), ops.Copy(p, Num(p, 4), cpu(2))}), "bool true")
	unchanged()

	nine := Num(p, 9)
	s.Fails(ops.AssignAll(p, variables, []ops.Handle{nine, nine, ops.Pack(p, nine, Vec(p, 9, 9))}), troupe.ErrInvalidArgument, cpu(2), "variable 2")
	s.Fails(ops.AssignAll(p, []ops.Variable{variables[0], variable(s.at(1), 0)}, []ops.Handle{nine, nine}), troupe.ErrInvalidArgument, "one device")
	unchanged()

	g := s.block(cpu(2))
	ctx, cancel := context.WithCancel(s.Context())
	cancelled := ops.AssignAll(s.Stream(ctx), variables, []ops.Handle{nine, nine, nine})
	s.multiplies(cpu(1)) // which gives task 1 the time to do its share
	cancel()
	s.Fails(cancelled, context.Canceled, "still waiting for", cpu(2))
	close(g.open)
	unchanged()

	s.block(cpu(2))
	lost := ops.AssignAll(p, variables, []ops.Handle{nine, nine, nine})
	s.OK(s.workers[2].Close())
	s.Fails(lost, troupe.ErrUnavailable)
	for i, want := range []string{"float32 1", "float32 3", "float32 4"} {
		s.Reads(ops.Unpack(p, variables[i].Read(p), 2)[0], want)
	}
}

func TestAStepOnWorkersDrawsWhatItWouldHere(t *testing.T) {
	s := newSite(t)
	run := func(device string) (draws []string) {
		d := s.S.On(device)
		counter, noise := ops.NewVariable(d, tensor.Int64), ops.NewVariable(d, tensor.Float32, 2)
		counter.Assign(d, ops.Scalar(d, int64(0)))
		step := s.trace(nil, func(d ops.Dispatcher, _ []ops.Handle) ops.Handle {
			at := counter.Read(d)
			drawn := ops.RandomNormalAt(d, tensor.Float32, tensor.Shape{2}, ops.Scalar(d, int32(7)), at, ops.PerReplica)
			return ops.AssignAll(d, []ops.Variable{counter, noise}, []ops.Handle{ops.Add(d, at, ops.Scalar(d, int64(1))), drawn})
		})
		for range 2 {
			step.Call(d)
			all, err := ops.Join(d, noise.Read(d), 0).Value(s.Context())
			s.OK(err)
			draws = append(draws, all.String())
		}
		return draws
	}
	if here, there := run(s.P), run(s.Parallel(cpu(1), cpu(2))); here[0] == here[1] || here[0] != there[0] || here[1] != there[1] {
		t.Errorf("drew %v here and %v on the workers", here, there)
	}
}
