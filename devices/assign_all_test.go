package devices_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// zeroed returns n scalar variables that hold 0.
func zeroed(f *fixture, device string, n int) []ops.Variable {
	s, variables := f.S.On(device), make([]ops.Variable, n)
	for i := range variables {
		variables[i] = ops.NewVariable(s, tensor.Float32)
		ready(f, variables[i].Assign(s, num(s, 0)))
	}
	return variables
}

func times(n int, h ops.Handle) []ops.Handle { return slices.Repeat([]ops.Handle{h}, n) }

// allHold checks every replica of every variable.
func allHold(f *fixture, variables []ops.Variable, want float32) {
	f.Helper()
	for _, v := range variables {
		f.Reads(v.Read(f.S), fmt.Sprint("float32 ", want))
	}
}

func TestAssignAllTakesAllValuesOrNone(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		addSpy(f, "SPY:0")
		for _, device := range []string{"CPU:2", "SPY:0", f.P, f.Parallel(f.P, "SPY:0")} {
			const n = 150
			variables := zeroed(f, device, n)
			f.Reads(ops.AssignAll(f.S, variables, times(n, num(f.S, 1))), "bool true")
			allHold(f, variables, 1)

			with := func(x ops.Handle) ops.Handle {
				return ops.AssignAll(f.S, variables, slices.Replace(times(n, num(f.S, 2)), 99, 100, x))
			}
			f.Fails(with(vec(f.S, 2, 2)), invalid, "variable 99", "float32[2]")
			f.Fails(with(ops.Scalar(f.S, 2.0)), invalid, "variable 99", "float64")
			f.Fails(with(enginetest.Through(f.S, num(f.S, 2), func(*ops.KernelContext) error { return errBroken })), errBroken)
			f.Fails(with(variables[0].Handle()), invalid, "read the variable")
			f.Fails(with(ops.Handle{}), invalid, "zero Handle")

			among := func(v ops.Variable) ops.Handle {
				return ops.AssignAll(f.S, slices.Insert(slices.Clone(variables), 99, v), times(n+1, num(f.S, 2)))
			}
			destroyed := zeroed(f, device, 1)[0]
			destroyed.Destroy(f.S)
			f.Fails(among(destroyed), troupe.ErrNotFound, "variable 99", "destroyed")
			f.Fails(among(variables[3]), invalid, "variable 99 is listed twice")
			f.Fails(among(zeroed(f, "CPU:3", 1)[0]), invalid, "variable 99 is on CPU:3", "one device")
			f.Fails(among(ops.VariableOf(variables[0].Read(f.S))), invalid, "input 99 is not a variable")
			f.Fails(ops.AssignAll(f.S, variables, nil), invalid, "150 variables and 0 values")
			f.Reads(ops.AssignAll(f.S, nil, nil), "bool true")
			allHold(f, variables, 1)

			// No failure has left a variable locked.
			for _, v := range variables {
				v.AssignAdd(f.S, num(f.S, 1))
			}
			allHold(f, variables, 2)
		}
	})
}

func TestAssignAllFailsWithOneReplica(t *testing.T) {
	f := enginetest.New(t)
	spy := addSpy(f, "SPY:0")
	p := f.S.On(f.Parallel("CPU:0", "SPY:0"))
	variables := []ops.Variable{ops.NewVariable(p, tensor.Float32), ops.NewShardedVariable(p, tensor.Float32, tensor.Shape{3}, 0)}
	ready(f, ops.AssignAll(p, variables, []ops.Handle{nums(p, 1, 2), ops.Split(p, vec(p, 3, 4, 5), 0)}))

	next := []ops.Handle{ready(f, nums(p, 6, 7)), ready(f, ops.Pack(p, vec(p, 8, 8), vec(p, 9, 9)))}
	f.Fails(ops.AssignAll(p, variables, next), invalid, "SPY:0", "variable 1 holds float32[1], not float32[2]")

	next[1] = ready(f, ops.Split(p, vec(p, 8, 8, 9), 0))
	spy.execute = func(c *devices.Call) ([]devices.Buffer, error) {
		if c.Op.Name() == "AssignVariable" && len(c.Outputs[0].Shape) == 1 {
			return nil, errBroken
		}
		return nil, errors.ErrUnsupported
	}
	f.Fails(ops.AssignAll(p, variables, next), errBroken, "SPY:0", "variable 1")
	f.Holds(variables[0].Read(p), "{1, 2}")
	f.Holds(variables[1].Read(p), "{[3 4], [5]}")
}

func TestACancelledAssignAllChangesNothingAndFreesItsVariables(t *testing.T) {
	f := enginetest.New(t)
	variables, one := zeroed(f, f.P, 3), num(f.S, 1)
	release := f.Hold("CPU:1")
	ctx, cancel := context.WithCancel(t.Context())
	running := ops.AssignAll(f.Stream(ctx), variables[:2], times(2, one))
	queued := ops.AssignAll(f.Stream(ctx), variables[1:], times(2, one))
	added := variables[1].AssignAdd(f.Stream(t.Context()), num(f.S, 5))
	cancel()
	f.Fails(running, context.Canceled, "still waiting for CPU:1")
	f.Fails(queued, context.Canceled)
	release()
	f.Reads(added, "float32 5")
	allHold(f, []ops.Variable{variables[0], variables[2]}, 0)
}

func TestAssignAllTakesItsTurnAmongOtherStreams(t *testing.T) {
	f := enginetest.New(t)
	variables := zeroed(f, f.P, 3)
	release := f.Hold("CPU:1")
	added := variables[1].AssignAdd(f.Stream(t.Context()), num(f.S, 5))
	all := ops.AssignAll(f.Stream(t.Context()), variables, times(3, num(f.S, 1)))
	release()
	f.Reads(added, "float32 5")
	ready(f, all)
	allHold(f, variables, 1) // the sum, which began first, did not land on top

	// Whatever order the streams list them in, none waits for ever and none mixes.
	variables = zeroed(f, f.P, 8)
	var streams sync.WaitGroup
	for k := range 4 {
		streams.Go(func() {
			s, own := f.Stream(t.Context()), slices.Clone(variables)
			for range 100 {
				rand.Shuffle(len(own), func(i, j int) { own[i], own[j] = own[j], own[i] })
				own[0].AssignAdd(s, num(s, 10))
				ops.AssignAll(s, own, times(len(own), num(s, float32(k))))
			}
			if err := s.Sync(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	streams.Wait()
	first, err := variables[0].Read(f.S).Value(t.Context())
	f.OK(err)
	last, err := tensor.Item[float32](first)
	f.OK(err)
	allHold(f, variables, last)
}

func TestAssignAllChoosesAmongPackedVariables(t *testing.T) {
	f := enginetest.New(t)
	here, there := zeroed(f, "CPU:1", 2), zeroed(f, "CPU:2", 1)
	packed := ops.PackVariables(f.S, there[0], here[0])
	ready(f, ops.AssignAll(f.S.On("CPU:1"), []ops.Variable{packed, here[1]}, times(2, num(f.S, 1))))
	f.Fails(ops.AssignAll(f.S.On("CPU:1"), []ops.Variable{packed, here[0]}, times(2, num(f.S, 2))), invalid, "listed twice")
	allHold(f, here, 1)
	allHold(f, there, 0)
}
