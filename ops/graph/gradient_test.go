package graph_test

import (
	"math"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// gradientOf returns the gradients of b's last result, for its first n arguments.
func gradientOf(n int, b body) body {
	return func(d ops.Dispatcher, in handles) handles {
		tape := autodiff.NewTape(d)
		tape.Watch(in[:n]...)
		results := b(tape, in)
		return tape.Gradient(results[len(results)-1], in[:n]...)
	}
}

func specsLike(f *fixture, args handles) (list []ops.Spec) {
	for _, h := range args {
		list = append(list, ops.Spec{DType: must(h.DType(f.Context())), Shape: must(h.Shape(f.Context()))})
	}
	return list
}

// waysToDifferentiate gives the gradients with the tape inside a function that
// knows the shapes, inside one that does not, and around a call.
func waysToDifferentiate(f *fixture, d ops.Dispatcher, n int, b body, args ...ops.Handle) map[string]handles {
	exact, vague := specsLike(f, args), specsLike(f, args)
	for i := range vague {
		vague[i].Shape, vague[i].UnknownRank = nil, true
	}
	forward := trace(f, exact, b)
	call := func(d ops.Dispatcher, in handles) handles { return forward.Call(d, in...) }
	return map[string]handles{
		"traced":              trace(f, exact, gradientOf(n, b)).Call(d, args...),
		"traced with no rank": trace(f, vague, gradientOf(n, b)).Call(d, args...),
		"through a call":      gradientOf(n, call)(d, args),
		"traced over a call":  trace(f, exact, gradientOf(n, call)).Call(d, args...),
	}
}

func TestGradientsInAndOfFunctions(t *testing.T) {
	f := enginetest.New(t)
	unary := func(op func(ops.Dispatcher, ops.Handle) ops.Handle) body {
		return func(d ops.Dispatcher, in handles) handles { return handles{op(d, in[0])} }
	}
	binary := func(op func(d ops.Dispatcher, a, b ops.Handle) ops.Handle) body {
		return func(d ops.Dispatcher, in handles) handles { return handles{op(d, in[0], in[1])} }
	}
	product := func(opts ...ops.MatMulOption) body {
		return func(d ops.Dispatcher, in handles) handles { return handles{ops.MatMul(d, in[0], in[1], opts...)} }
	}
	matrix := func(values ...float32) ops.Handle { return ops.Reshape(f.S, vec(f.S, values...), 3, 3) }
	rows := func(a, b, c float32) []float32 { return []float32{a, b, c, a, b, c, a, b, c} }
	columns := func(a, b, c float32) []float32 { return []float32{a, a, a, b, b, b, c, c, c} }
	passThrough := func(_ ops.Dispatcher, b ops.Backward) handles { return b.Upstream }
	two, ab := handles{num(f.S, 2), num(f.S, 2)}, handles{matrix(1, 2, 3, 4, 5, 6, 7, 8, 9), matrix(9, 8, 7, 6, 5, 4, 3, 2, 1)}
	type all = [][]float32
	for name, c := range map[string]struct {
		body body
		args handles
		want all
	}{
		"product":         {binary(ops.Mul), two, all{{2}, {2}}},
		"zero divisor":    {binary(ops.DivNoNaN), handles{two[0], num(f.S, 0)}, all{{0}, {0}}},
		"matrices":        {product(), ab, all{rows(24, 15, 6), columns(12, 15, 18)}},
		"both transposed": {product(ops.TransposeA, ops.TransposeB), ab, all{columns(18, 15, 12), rows(6, 15, 24)}},
		"bias":            {binary(ops.BiasAdd), handles{enginetest.M(f.S), vec(f.S, 2, 3)}, all{{1, 1, 1, 1}, {2, 2}}},
		"cross-entropy": {binary(ops.SoftmaxCrossEntropy),
			handles{matrix(1, 2, 3, -5, -4, -3, 2, 0, -1), ops.Const(f.S, tensor.Vector([]int32{1, 0, 1}))},
			all{{0.090031, -0.755272, 0.665241, -0.909969, 0.244728, 0.665241, 0.843795, -0.885805, 0.042010}}},
		"the source itself": {unary(func(_ ops.Dispatcher, x ops.Handle) ops.Handle { return x }), two, all{{1}}},
		"uses add up":       {unary(func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Add(d, ops.Mul(d, x, x), x) }), handles{num(f.S, 3)}, all{{7}}},
		"custom rule": {unary(func(d ops.Dispatcher, x ops.Handle) ops.Handle {
			return ops.CustomGradient(d, "pass", passThrough, ops.Exp(d, x), x)
		}), handles{num(f.S, 1)}, all{{1}}},
		"stopped":           {unary(func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Mul(d, x, ops.StopGradient(d, x)) }), two, all{{2}}},
		"second derivative": {gradientOf(1, unary(func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Mul(d, x, ops.Square(d, x)) })), two, all{{12}}},
	} {
		for way, gradients := range waysToDifferentiate(f, f.S, len(c.want), c.body, c.args...) {
			for i, want := range c.want {
				got := must(tensor.Values[float32](must(gradients[i].Value(t.Context()))))
				equal(t, name+": elements", len(got), len(want))
				for j := range got {
					if !(math.Abs(float64(got[j]-want[j])) <= 1e-6) {
						t.Errorf("%s, %s: gradient %d is %v, want %v", name, way, i, got, want)
					}
				}
			}
		}
	}
}

func TestATraceReportsMissingGradients(t *testing.T) {
	f, g := enginetest.New(t), new(graph.Graph)
	gradients := gradientOf(2, func(_ ops.Dispatcher, in handles) handles { return in })(g, handles{g.Param("a", scalar), g.Param("b", scalar)})
	equal(t, "the gradient of an unconnected source", gradients[0], ops.Handle{})
	equal(t, "the other", described(gradients[1]), scalar.String())

	f.Is(errOf(graph.Trace("f", specs(scalar), gradientOf(1, func(d ops.Dispatcher, in handles) handles {
		return handles{enginetest.Through(d, in[0], nil)}
	}))), troupe.ErrNotFound, `"Hook"`)
	f.Is(errOf(graph.Trace("f", specs(scalar), gradientOf(1, func(d ops.Dispatcher, in handles) handles {
		return handles{ops.CustomGradient(d, "step", nil, in[0], in[0])}
	}))), troupe.ErrInvalidArgument, `"step"`, "not differentiable")
}

func TestTracedGradientsAcrossReplicas(t *testing.T) {
	f := enginetest.New(t)
	w, x := nums(f.SP, 1, 2), num(f.S, 5)
	times := func(d ops.Dispatcher, in handles) handles { return handles{ops.Mul(d, in[0], in[1])} }
	forward := trace(t, specs(scalar, scalar), times)
	for way, got := range map[string]handles{
		"a shared parameter": trace(t, specs(scalar, scalar), func(d ops.Dispatcher, in handles) handles {
			tape := autodiff.NewTape(d)
			tape.Watch(in[0])
			tape.WatchShared(in[1])
			return tape.Gradient(times(tape, in)[0], in...)
		}).Call(f.SP, w, x),
		"captured":   trace(t, nil, func(d ops.Dispatcher, _ handles) handles { return gradientOf(2, times)(d, handles{w, x}) }).Call(f.SP),
		"a constant": trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles { return gradientOf(2, times)(d, handles{in[0], num(d, 5)}) }).Call(f.SP, w),
		"of a call":  gradientOf(2, func(d ops.Dispatcher, in handles) handles { return forward.Call(d, in...) })(f.SP, handles{w, x}),
	} {
		t.Run(way, func(t *testing.T) {
			f := &fixture{TB: t}
			f.Holds(got[0], "{5, 5}")
			f.Reads(got[1], "float32 3")
		})
	}

	// A sum over the replicas counts once, also behind a check that varies.
	checkedSum := func(d ops.Dispatcher, in handles) handles {
		ops.CheckNumerics(d, in[0], "w")
		return allReduce(collectives.Sum)(d, handles{ops.Square(d, in[0])})
	}
	for _, got := range waysToDifferentiate(f, f.SP, 1, checkedSum, w) {
		f.Holds(got[0], "{2, 4}")
	}
	// The result of a compiled call remembers that its replicas are equal.
	sum := trace(t, specs(scalar), checkedSum).Call(f.SP, w)[0]
	f.Holds(gradientOf(1, func(d ops.Dispatcher, in handles) handles { return handles{ops.Mul(d, in[0], sum)} })(f.SP, handles{x})[0], "5")
}

func TestATracedGradientCannotLeaveAParallelDevice(t *testing.T) {
	f := enginetest.New(t)
	first := func(d ops.Dispatcher, in handles) handles { return ops.Unpack(d, ops.Square(d, in[0]), 2)[:1] }
	f.Is(errOf(graph.Trace("f", specs(scalar), gradientOf(1, first))), troupe.ErrInvalidArgument, `"Unpack"`, "call the function on a tape")
	fn := trace(t, specs(scalar), first)
	f.Holds(gradientOf(1, func(d ops.Dispatcher, in handles) handles { return fn.Call(d, in...) })(f.SP, handles{nums(f.SP, 3, 4)})[0], "{6, 0}")

	elsewhere := trace(t, specs(scalar), gradientOf(1, func(d ops.Dispatcher, in handles) handles {
		return handles{ops.Square(ops.On(d, "CPU:2"), ops.Neg(d, in[0]))}
	}))
	f.Holds(elsewhere.Call(f.S, num(f.S, 3))[0], "6")
	f.Fails(elsewhere.Call(f.SP, num(f.S, 3))[0], troupe.ErrInvalidArgument, "off a parallel device")
	f.Fails(elsewhere.Call(autodiff.NewTape(f.SP), num(f.S, 3))[0], troupe.ErrInvalidArgument, "off a parallel device")
}

// On an unplaced stream each node follows its inputs, so a rule's ops can land
// on other replicas than the op that they differentiate.
func TestATracedGradientSeesTheReplicasOfItsOp(t *testing.T) {
	f := enginetest.New(t)
	parallel, ordinary, w := ops.Pack(f.SP, vec(f.S, 1, 2), vec(f.S, 3, 4)), vec(f.S, 1, 2), nums(f.SP, 5, 7)
	type op = func(ops.Dispatcher, ops.Handle) ops.Handle
	reduce := func(by collectives.Op) op {
		return func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.AllReduce(d, x, by) }
	}
	for name, op := range map[string]op{
		"broadcast":  func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Broadcast(d, x, 0) },
		"split":      func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Split(d, x, 0) },
		"mean":       func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.ReduceScatter(d, x, collectives.Mean) },
		"all-gather": func(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.AllGather(d, x) },
		"product":    reduce(collectives.Prod),
		"sum":        reduce(collectives.Sum),
	} {
		b := gradientOf(1, func(d ops.Dispatcher, in handles) handles { return handles{ops.Mul(d, op(d, in[0]), in[1])} })
		fn := trace(t, specs(floats(2), scalar), b)
		for source, x := range map[string]ops.Handle{"parallel": parallel, "ordinary": ordinary} {
			for way, d := range map[string]ops.Dispatcher{"placed": f.SP, "unplaced": f.S, "on a tape": autodiff.NewTape(f.S)} {
				t.Run(name+"/"+source+"/"+way, func(t *testing.T) {
					f := &fixture{TB: t, S: f.S}
					got, want := fn.Call(d, x, w)[0], b(d, handles{x, w})[0]
					// The gradient of a sum or a gathering has no op without inputs.
					mayRefuse := way != "placed" && (source == "ordinary" || name != "sum" && name != "all-gather")
					if mayRefuse && got.Wait(t.Context()) != nil {
						f.Fails(got, troupe.ErrInvalidArgument, "other replicas", "place the call")
						return
					}
					all := func(h ops.Handle) string {
						if source == "parallel" {
							h = ops.Join(f.S, h, 0)
						}
						return must(h.Value(t.Context())).String()
					}
					equal(t, "the gradient", all(got), all(want))
				})
			}
		}
	}
}
