package remote_test

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

func (s *site) trace(params []ops.Spec, body func(d ops.Dispatcher, args []ops.Handle) ops.Handle, opts ...graph.Option) *graph.Function {
	s.Helper()
	f, err := graph.Trace("f", params, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle { return []ops.Handle{body(d, args)} }, opts...)
	s.OK(err)
	return f
}

var anyFloats = ops.Spec{DType: tensor.Float32, UnknownRank: true}

func TestAFunctionTakesInputsFromAnyTask(t *testing.T) {
	bothModes(t, func(s *site) {
		for _, output := range []string{"", cpu(2)} {
			f := s.trace([]ops.Spec{anyFloats, anyFloats}, func(d ops.Dispatcher, x []ops.Handle) ops.Handle {
				return ops.Identity(ops.On(d, output), ops.MatMul(d, x[0], x[1]))
			})
			for _, task := range []int{1, 0} {
				product := f.Call(s.at(task), M(s.S), ops.Copy(s.S, M(s.S), cpu(2)))[0]
				if s.Reads(product, PrintedMM); output != "" {
					s.On(product, output)
				} else {
					s.On(product, cpu(task))
				}
			}
		}
	})
}

func TestAFunctionRunsRoundsBetweenWorkers(t *testing.T) {
	bothModes(t, func(s *site) {
		f := s.trace([]ops.Spec{anyFloats}, func(d ops.Dispatcher, x []ops.Handle) ops.Handle { return ops.AllReduce(d, x[0], collectives.Prod) })
		for _, p := range []ops.Dispatcher{s.across(), s.S.On(s.Parallel("CPU:1", cpu(1)))} {
			s.each(f.Call(p, Nums(p, 7, 9))[0], 63, 63)
		}
	})
}

func TestAFunctionSpansThreeTasks(t *testing.T) {
	bothModes(t, func(s *site) {
		var passes atomic.Int32
		optimizers := new(graph.Optimizers)
		s.OK(optimizers.Add(graph.Optimizer{DeviceType: "CPU", Optimize: func(f *graph.Function) (*graph.Function, error) {
			passes.Add(1)
			return f, nil
		}}))
		v := variable(s.at(2), 2)
		f := s.trace(nil, func(d ops.Dispatcher, _ []ops.Handle) ops.Handle {
			x := v.Read(ops.On(d, cpu(2)))
			return ops.Identity(ops.On(d, cpu(0)), ops.Add(ops.On(d, cpu(1)), x, x))
		}, graph.WithOptimizers(optimizers))
		for _, task := range []int{0, 1} {
			sum := f.Call(s.at(task))[0]
			s.On(sum, cpu(0))
			s.Reads(sum, "float32 4")
		}
		if n := passes.Load(); n != 1 {
			s.Errorf("the pass ran %d times", n)
		}
	})
}

func TestOneTasksFailureCancelsTheRestOfAFunction(t *testing.T) {
	s := newSite(t)
	g := newGate()
	f := s.trace([]ops.Spec{anyFloats}, func(d ops.Dispatcher, x []ops.Handle) ops.Handle {
		bad := through(ops.On(d, cpu(2)), x[0], func(*ops.KernelContext) error {
			<-g.entered
			<-g.entered
			return fmt.Errorf("%w: the tape has run out", troupe.ErrResourceExhausted)
		})
		here, there := through(ops.On(d, "CPU:1"), x[0], g.hold), through(ops.On(d, cpu(1)), x[0], g.hold)
		return ops.Add(ops.On(d, cpu(0)), here, ops.Add(ops.On(d, cpu(1)), bad, there))
	})
	s.Fails(f.Call(s.S, Num(s.S, 1))[0], troupe.ErrResourceExhausted, "the tape has run out", cpu(2))
	<-g.cancelled
	<-g.cancelled
}

func TestAPackedHandleIsEachTasksOwnVariable(t *testing.T) {
	bothModes(t, func(s *site) {
		variables := []ops.Variable{variable(s.at(1), 1), variable(s.at(2), 2), variable(s.at(0), 3)}
		packed := ops.PackVariables(s.S, variables...)
		s.On(packed.Handle(), "COMPOSITE:0")
		if shape, err := packed.Handle().Shape(s.Context()); err != nil || len(shape) != 0 {
			s.Errorf("the shape is %v, and the error %v", shape, err)
		}
		sum := func(d ops.Dispatcher, _ []ops.Handle) ops.Handle {
			return ops.Add(d, packed.Read(ops.On(d, cpu(0))), ops.Add(d, packed.Read(ops.On(d, cpu(1))), packed.Read(ops.On(d, cpu(2)))))
		}
		f := s.trace(nil, sum)
		for _, task := range []int{0, 1} {
			s.Reads(sum(s.at(task), nil), "float32 6")
			s.Reads(f.Call(s.at(task))[0], "float32 6")
		}
		packed.AssignAdd(s.S.On(device("localhost", 2, 1)), Num(s.S, 10))
		packed = ops.Variable{}
		runtime.GC()
		s.Reads(variables[0].Read(s.S), "float32 1")
		s.Reads(variables[1].Read(s.S), "float32 12")
	})
}

func TestWhatCannotBePacked(t *testing.T) {
	bothModes(t, func(s *site) {
		one := variable(s.at(1), 1)
		for text, variables := range map[string][]ops.Variable{
			"at least one":        nil,
			"int32":               {one, ops.NewVariable(s.at(2), tensor.Int32)},
			"float32[3]":          {one, ops.NewVariable(s.at(2), tensor.Float32, 3)},
			"both on":             {one, one},
			"not a single device": {one, variable(s.SP, 2)},
			"zero Handle":         {{}},
		} {
			s.Fails(ops.PackVariables(s.S, variables...).Read(s.at(1)), troupe.ErrInvalidArgument, text)
		}
		packed := ops.PackVariables(s.S, one)
		s.Fails(packed.Read(s.at(2)), troupe.ErrInvalidArgument, "no variable for "+cpu(2))
		s.Fails(ops.Neg(s.S, packed.Handle()), troupe.ErrInvalidArgument, "read the variable")
		s.Fails(ops.Join(s.S, packed.Handle(), 0), troupe.ErrInvalidArgument, "read the variable")
	})
}
