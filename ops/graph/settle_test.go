package graph_test

import (
	"bytes"
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
)

// everyWay checks the first result of b, a function of scalars, however it can
// be run. The ways share one function, so each call meets the others' plans.
func everyWay(t *testing.T, params int, b body) func(d ops.Dispatcher, check func(*fixture, ops.Handle), args ...ops.Handle) {
	list := make([]ops.Spec, params)
	for i := range list {
		list[i] = scalar
	}
	fn := trace(t, list, b)
	call := func(fn *graph.Function) body {
		return func(d ops.Dispatcher, in handles) handles { return fn.Call(d, in...) }
	}
	ways := map[string]body{
		"op by op":       b,
		"compiled":       call(fn),
		"with no passes": call(trace(t, list, b, graph.Without(graph.AllPasses))),
		"from text":      call(must(graph.ParseFunction(must(fn.MarshalText())))),
		"rewritten":      call(must(fn.Rewrite(func(ops.Dispatcher, *graph.Node, handles) handles { return nil }))),
		"inside another": call(trace(t, list, call(fn))),
		"on a tape":      func(d ops.Dispatcher, in handles) handles { return fn.Call(autodiff.NewTape(d), in...) },
		"captured": func(d ops.Dispatcher, in handles) handles {
			return trace(t, nil, func(d ops.Dispatcher, _ handles) handles { return fn.Call(d, in...) }).Call(d)
		},
	}
	return func(d ops.Dispatcher, check func(*fixture, ops.Handle), args ...ops.Handle) {
		for way, run := range ways {
			t.Run(way, func(t *testing.T) { check(&fixture{TB: t}, run(d, args)[0]) })
		}
	}
}

func holds(want string) func(*fixture, ops.Handle) {
	return func(f *fixture, h ops.Handle) { f.Holds(h, want) }
}

func reads(want string) func(*fixture, ops.Handle) {
	return func(f *fixture, h ops.Handle) { f.Reads(h, "float32 "+want) }
}

func product(d ops.Dispatcher, in handles) handles { return handles{ops.Mul(d, in[0], in[1])} }

func TestATracedTargetCountsOnceIfItsArgumentsMakeItShared(t *testing.T) {
	f := enginetest.New(t)
	s := f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2"))
	run := everyWay(t, 2, gradientOf(1, func(d ops.Dispatcher, in handles) handles {
		return handles{ops.Square(d, ops.Sub(d, ops.AllReduce(d, in[0], collectives.Sum), in[1]))}
	}))
	x := nums(s, 1, 2, 3)
	run(s, holds("{4, 4, 4}"), x, num(f.S, 4))
	run(s, holds("{12, 12, 12}"), x, nums(s, 4, 4, 4))
	run(s, holds("{4, 4, 4}"), x, ops.AllReduce(s, nums(s, 1, 1, 2), collectives.Sum))
	run(f.S, holds("{4, 4, 4}"), x, num(f.S, 4)) // each node follows its inputs
	run(f.S, holds("4"), num(f.S, 6), num(f.S, 4))
}

func TestATracedSourceThatIsSharedGetsTheSum(t *testing.T) {
	f := enginetest.New(t)
	x, w := num(f.S, 5), nums(f.SP, 1, 2)
	run := everyWay(t, 2, gradientOf(1, product))
	run(f.SP, reads("3"), x, w)
	run(f.S, reads("3"), x, w)
	run(f.SP, reads("2"), x, num(f.S, 2))
	run(f.SP, holds("{1, 2}"), nums(f.SP, 5, 5), w)

	everyWay(t, 1, gradientOf(1, func(_ ops.Dispatcher, in handles) handles { return in }))(f.SP, reads("1"), x)
	everyWay(t, 1, gradientOf(1, func(d ops.Dispatcher, in handles) handles {
		return handles{ops.Square(ops.On(d, "CPU:2"), in[0])}
	}))(f.SP, reads("10"), x)

	// The gradient of a captured source stays where the call computes it.
	captured := trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles { return gradientOf(1, product)(d, handles{x, in[0]}) })
	f.Holds(captured.Call(f.SP, w)[0], "{3, 3}")
	f.On(captured.Call(f.S.On("CPU:2"), num(f.S, 1))[0], "CPU:2")
}

func TestATracedSourceIsSummedAlongTheLevelsThatShareIt(t *testing.T) {
	f := enginetest.New(t)
	other := f.Parallel("CPU:2", "CPU:3")
	s := f.S.On(f.Parallel(f.P, other))
	w := ops.Pack(s, nums(f.SP, 1, 2), nums(f.S.On(other), 10, 20))
	run := everyWay(t, 2, gradientOf(1, product))
	run(s, holds("{{11, 22}, {11, 22}}"), ops.AllReduce(s, w, collectives.Sum, ops.Level(0)), w)
	run(s, holds("{{3, 3}, {30, 30}}"), ops.AllReduce(s, w, collectives.Sum, ops.Level(1)), w)
}

func TestWatchSharedInATraceSpeaksOnlyForItsTape(t *testing.T) {
	f := enginetest.New(t)
	w, y := nums(f.SP, 3, 3), num(f.S, 2)
	// declaring differentiates the sum of b by its first argument, which it says is shared.
	declaring := func(b body) body {
		return func(d ops.Dispatcher, in handles) handles {
			tape := autodiff.NewTape(d)
			tape.WatchShared(in[0])
			return tape.Gradient(b(tape, in)[0], in[0])
		}
	}
	run := everyWay(t, 2, declaring(product))
	run(f.SP, holds("{2, 2}"), w, y)
	run(f.SP, holds("{3, 3}"), w, nums(f.SP, 1, 2))

	// A later tape takes the same tensor to vary.
	everyWay(t, 2, func(d ops.Dispatcher, in handles) handles {
		return handles{ops.Add(d, declaring(product)(d, in)[0], gradientOf(1, product)(d, handles{in[1], in[0]})[0])}
	})(f.SP, reads("8"), w, y)

	// Second derivatives of w·y², first by y and then by w.
	byY := func(d ops.Dispatcher, in handles) handles {
		return gradientOf(1, func(d ops.Dispatcher, in handles) handles {
			return handles{ops.Mul(d, ops.Square(d, in[0]), in[1])}
		})(d, handles{in[1], in[0]})
	}
	for _, y := range (handles{ops.Identity(f.SP, y), nums(f.SP, 1, 2)}) {
		for _, b := range []body{declaring(byY), gradientOf(1, byY)} {
			want := bits(f, b(f.SP, handles{w, y})[0], 2)
			everyWay(t, 2, b)(f.SP, func(own *fixture, h ops.Handle) {
				if !bytes.Equal(bits(f, h, 2), want) {
					own.Errorf("got %v, which is not what it is op by op", h)
				}
			}, w, y)
		}
	}
}
