package troupe_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// here is how an error names the line that calls it.
func here() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprintf("(at site_test.go:%d)", line)
}

type passing struct{ next ops.Dispatcher }

func (p passing) Dispatch(call ops.Call) []ops.Handle { return p.next.Dispatch(call) }

func TestAShapeErrorNamesTheLineThatIssuedTheOp(t *testing.T) {
	enginetest.BothModes(t, func(f *enginetest.Fixture) {
		for _, d := range []ops.Dispatcher{f.S, f.SP, passing{ops.On(autodiff.NewTape(f.S), f.P)}} {
			wrong, line := ops.MatMul(d, enginetest.M(d), enginetest.Vec(d, 1)), here()
			later := ops.Neg(d, wrong)
			if err := f.Fails(later, troupe.ErrInvalidArgument, "MatMul", line); strings.Count(err.Error(), "(at ") != 1 {
				f.Errorf("the error names more than one line: %v", err)
			}
			f.Is(f.S.Sync(f.Context()), troupe.ErrInvalidArgument, line)
		}
	})
}

func TestAShapeErrorThatIsFoundLaterNamesItsLine(t *testing.T) {
	f := enginetest.New(t)
	release := f.Hold("CPU:0")
	wrong, line := ops.Add(f.S, ops.Neg(f.S, enginetest.M(f.S)), enginetest.Vec(f.S, 1, 2, 3)), here()
	later := ops.Neg(f.S, wrong)
	release()
	f.Fails(later, troupe.ErrInvalidArgument, "Add", line)
}

func TestAShapeErrorInATraceNamesItsLine(t *testing.T) {
	f := enginetest.New(t)
	v := ops.NewVariable(f.SP, tensor.Float32, 2)
	var added, assigned string
	body := func(d ops.Dispatcher, args []ops.Handle) (results []ops.Handle) {
		tape := autodiff.NewTape(d)
		tape.Watch(args[0])
		var y ops.Handle
		y, added = ops.Add(tape, args[0], enginetest.M(d)), here()
		_, assigned = v.Assign(d, args[1]), here()
		return tape.Gradient(y, args[0])
	}
	vector := func(n int) ops.Spec { return ops.Spec{DType: tensor.Float32, Shape: tensor.Shape{n}} }
	_, err := graph.Trace("known", []ops.Spec{vector(3), vector(2)}, body)
	f.Is(err, troupe.ErrInvalidArgument, added)

	open, err := graph.Trace("open", []ops.Spec{vector(tensor.Unknown), vector(tensor.Unknown)}, body)
	f.OK(err)
	two, three := enginetest.Vec(f.S, 1, 2), enginetest.Vec(f.S, 1, 2, 3)
	f.Fails(open.Call(f.SP, three, two)[0], troupe.ErrInvalidArgument, added+" "+here())
	f.Fails(open.Call(f.SP, two, three)[0], troupe.ErrInvalidArgument, assigned)
	f.Fails(open.Call(f.SP, enginetest.M(f.S), two)[0], troupe.ErrInvalidArgument, here())
}

func TestProfilesNameTheOpsOfAFunctionAndLeaveTheCallerAlone(t *testing.T) {
	f := enginetest.New(t, troupe.ProfileLabels())
	goroutines := func() string {
		var profile strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
		return profile.String()
	}
	var during string
	fn, err := graph.Trace("f", nil, func(d ops.Dispatcher, _ []ops.Handle) []ops.Handle {
		return []ops.Handle{enginetest.Through(d, enginetest.M(d), func(*ops.KernelContext) error {
			during = goroutines()
			return nil
		})}
	})
	f.OK(err)
	pprof.Do(t.Context(), pprof.Labels("request", "first"), func(ctx context.Context) {
		f.OK(ops.Neg(f.S, fn.Call(f.S.On("CPU:1"))[0]).Wait(ctx))
		f.OK(ops.Neg(f.S.On("CPU:2"), enginetest.M(f.S)).Wait(ctx))
		says(t, goroutines(), `labels: {"request":"first"}`)
	})
	says(t, during, `labels: {"troupe.device":"CPU:1", "troupe.op":"Hook"}`)
}
