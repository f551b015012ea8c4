package cluster_test

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

func number(d ops.Dispatcher, v float32) ops.Handle { return ops.Scalar(d, v) }

// counted is 1 on the first replica, 2 on the next, and so on.
func counted(d ops.Dispatcher) ops.Handle {
	return ops.Add(d, ops.Cast(d, ops.ReplicaIndex(d), tensor.Float32), number(d, 1))
}

// weight returns a variable that holds 1. An empty name leaves it unnamed.
func weight(s *scheduler.Stream, name string) ops.Handle {
	v := ops.NewVariable(ops.Named(s, name), tensor.Float32)
	v.Assign(s, number(s, 1))
	return v.Handle()
}

// times returns the value of a variable, times a factor and x.
func times(d ops.Dispatcher, variable ops.Handle, factor float32, x ops.Handle) ops.Handle {
	return ops.Mul(d, ops.Mul(d, ops.VariableOf(variable).Read(d), number(d, factor)), x)
}

func sharedTape(d ops.Dispatcher, sources ...ops.Handle) *autodiff.Tape {
	tape := autodiff.NewTape(d)
	tape.WatchShared(sources...)
	return tape
}

// inOrder reverses a list in process 1.
func inOrder[T any](process int, list ...T) []T {
	if list = slices.Clone(list); process == 1 {
		slices.Reverse(list)
	}
	return list
}

// A form runs a body in one way.
type form func(s *scheduler.Stream, body func(ops.Dispatcher) []ops.Handle) []ops.Handle

func compiled(on func(*scheduler.Stream) ops.Dispatcher, opts ...graph.Option) form {
	return func(s *scheduler.Stream, body func(ops.Dispatcher) []ops.Handle) []ops.Handle {
		f, err := graph.Trace("f", nil, func(d ops.Dispatcher, _ []ops.Handle) []ops.Handle { return body(d) }, opts...)
		if err != nil {
			return slices.Repeat([]ops.Handle{ops.Fail(s, err)}, 2)
		}
		return f.Call(on(s))
	}
}

func itself(s *scheduler.Stream) ops.Dispatcher { return s }

var forms = map[string]form{
	"op by op":  func(s *scheduler.Stream, body func(ops.Dispatcher) []ops.Handle) []ops.Handle { return body(s) },
	"merged":    compiled(itself),
	"unmerged":  compiled(itself, graph.Without(graph.MergeAllReduces)),
	"on a tape": compiled(func(s *scheduler.Stream) ops.Dispatcher { return autodiff.NewTape(s) }),
}

// inEveryForm runs test in two processes, on a new stream for each form.
func inEveryForm(t *testing.T, test func(i int, p process, s *scheduler.Stream, run form, traced bool) error) {
	all := joinWithDevices(t, 1, 1)
	for name, run := range forms {
		t.Run(name, func(t *testing.T) {
			ctx := clustertest.Context(t)
			clustertest.All(t, 2, func(i int) error { return test(i, all[i], all[i].stream(ctx), run, name != "op by op") })
		})
	}
}

func TestAProcessGetsTheGradientOfAVariableThatOnlyAnotherUses(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, traced bool) error {
		both := []ops.Handle{weight(s, "a"), weight(s, "b")}
		g := run(s, func(d ops.Dispatcher) []ops.Handle {
			tape, one := sharedTape(d, both...), ops.Div(d, counted(d), counted(d))
			g := tape.Gradient(times(tape, both[i], []float32{3, 100}[i], one), both...)
			return slices.DeleteFunc(g, func(h ops.Handle) bool { return h == ops.Handle{} })
		})
		if traced {
			err := g[0].Wait(ctx)
			return errors.Join(failsWith(err, collectives.ErrMismatch, `variable "a"`), failsWith(err, collectives.ErrMismatch, `variable "b"`))
		}
		return errors.Join(holds(ctx, s, g[0], 3), holds(ctx, s, g[1], 100))
	})
}

func TestASharedTargetMustBeTheSameInEveryProcess(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) error {
		both := []ops.Handle{weight(s, "a"), weight(s, "b")}
		g := run(s, func(d ops.Dispatcher) []ops.Handle {
			tape := sharedTape(d, both...)
			return tape.Gradient(times(tape, both[i], []float32{3, 100}[i], number(d, 1)), both...)[i:][:1]
		})
		return failsWith(g[0].Wait(ctx), collectives.ErrMismatch, `variable "b"`)
	})
}

func TestProcessesMayListTheirVariablesInAnyOrder(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) (err error) {
		made := inOrder(i, weight(s, inOrder(i, "a", "b")[0]), weight(s, inOrder(i, "a", "b")[1]))
		for _, pair := range [][]ops.Handle{{weight(s, ""), weight(s, "")}, made} {
			g := inOrder(i, run(s, func(d ops.Dispatcher) []ops.Handle {
				tape, x := sharedTape(d, inOrder(i, pair...)...), counted(d)
				return tape.Gradient(ops.Add(tape, times(tape, pair[0], 1, x), times(tape, pair[1], 100, x)), inOrder(i, pair...)...)
			})...)
			err = errors.Join(err, holds(ctx, s, g[0], 3), holds(ctx, s, g[1], 300))
		}
		return err
	})
}

func TestProcessesThatAskForDifferentSourcesFailOnlyThatGradient(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, p process, s *scheduler.Stream, run form, _ bool) (err error) {
		apart := func() ops.Handle {
			own := p.engine.Stream(ctx)
			w := weight(own, "")
			err = errors.Join(err, own.Sync(ctx))
			return w
		}
		read := func(d ops.Dispatcher, h ops.Handle) ops.Handle { return ops.VariableOf(h).Read(d) }
		for _, c := range []struct {
			says  string
			pair  []ops.Handle
			value func(ops.Dispatcher, ops.Handle) ops.Handle
		}{
			{"unnamed float32[] variable 2 of bound stream", []ops.Handle{weight(s, ""), weight(s, "")}, read},
			{"unnamed float32[] variable 1 of stream", []ops.Handle{apart(), apart()}, read},
			{"tensor 2", []ops.Handle{number(s, 1), number(s, 1)}, func(_ ops.Dispatcher, h ops.Handle) ops.Handle { return h }},
		} {
			gradient := func(of int) ops.Handle {
				return run(s, func(d ops.Dispatcher) []ops.Handle {
					tape := sharedTape(d, c.pair...)
					return tape.Gradient(ops.Mul(tape, c.value(tape, c.pair[of]), counted(d)), c.pair[of])
				})[0]
			}
			bad, good := gradient(i), gradient(0)
			err = errors.Join(err, failsWith(bad.Wait(ctx), collectives.ErrMismatch, c.says), holds(ctx, s, good, 3))
		}
		return err
	})
}

func TestTensorsThatWereMadeInDifferentOrdersAreAnError(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) error {
		gradients := func(pair ...ops.Handle) []ops.Handle {
			return run(s, func(d ops.Dispatcher) []ops.Handle {
				tape := sharedTape(d, pair...)
				return tape.Gradient(ops.Mul(tape, ops.Add(tape, pair[0], pair[1]), counted(d)), pair...)
			})
		}
		values := inOrder[float32](i, 5, 7)
		swapped := gradients(inOrder(i, number(s, values[0]), number(s, values[1]))...)
		// An ordinary tensor is still taken to be the same in every process.
		unequal := gradients(number(s, float32(i)), number(s, 9))
		return errors.Join(failsWith(swapped[0].Wait(ctx), collectives.ErrMismatch, "not the same tensor"), holds(ctx, s, unequal[0], 3))
	})
}

func TestNamedCollectivesMeetInAnyOrder(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) (err error) {
		for _, step := range []float32{0, 1, 2} { // which use the keys again
			sums := inOrder(i, run(s, func(d ops.Dispatcher) (sums []ops.Handle) {
				for _, key := range inOrder(i, "a", "b") {
					x := number(d, map[string]float32{"a": 1, "b": 10}[key]*float32(i+1)+step)
					sums = append(sums, ops.AllReduce(d, x, collectives.Sum, ops.Key(key)))
				}
				return sums
			})...)
			err = errors.Join(err, holds(ctx, s, sums[0], 3+2*step), holds(ctx, s, sums[1], 30+2*step))
		}
		return err
	})
}

func TestANamedCollectiveThatIsRefusedTakesItsTurn(t *testing.T) {
	all, ctx := joinWithDevices(t, 2, 2), clustertest.Context(t)
	clustertest.All(t, 2, func(i int) error {
		s := all[i].stream(ctx)
		bad := ops.AllReduce(s, []ops.Handle{counted(s), {}}[i], collectives.Sum, ops.Key("a"))
		good := ops.AllReduce(s, counted(s), collectives.Sum, ops.Key("a"))
		return errors.Join(failsWith(bad.Wait(ctx), troupe.ErrInvalidArgument, "zero Handle"), holds(ctx, s, good, 10, 10))
	})
}

func TestBadKeysAndNamesAreErrors(t *testing.T) {
	ctx, long := clustertest.Context(t), strings.Repeat("x", 1025)
	s := clustertest.Engine(t).Stream(ctx)
	x, tape := number(s, 1), autodiff.NewTape(s, autodiff.Key(long))
	tape.Watch(x)
	for says, h := range map[string]ops.Handle{
		"AllGather: the key has 1025": ops.AllGather(s, x, ops.Key(long)),
		"at most one key":             ops.AllGather(s, x, ops.Key("a"), ops.Key("b")),
		"only Troupe's own":           ops.AllGather(s, x, ops.Key("troupe.a")),
		"not a collective":            ops.ReplicaIndex(s, ops.Key("a")),
		"the name has 1025":           ops.NewVariable(ops.Named(s, long), tensor.Float32).Handle(),
		"the tape's key has 1025":     tape.Gradient(x, x)[0],
	} {
		wantError(t, h.Wait(ctx), troupe.ErrInvalidArgument, says)
	}
}

func TestTapesWithKeysMeetInAnyOrder(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) error {
		w := weight(s, "")
		gradient := func(d ops.Dispatcher, factor float32) ops.Handle {
			tape := autodiff.NewTape(d, autodiff.Key(fmt.Sprint("times|", factor)))
			tape.WatchShared(w)
			return tape.Gradient(times(tape, w, factor, counted(d)), w)[0]
		}
		factors := inOrder[float32](i, 1, 100)
		together := run(s, func(d ops.Dispatcher) []ops.Handle {
			return []ops.Handle{gradient(d, factors[0]), gradient(d, factors[1])}
		})
		err := errors.Join(holds(ctx, s, together[0], 3*factors[0]), holds(ctx, s, together[1], 3*factors[1]))
		return errors.Join(append(clustertest.Each(2, func(k int) error {
			return holds(ctx, s, run(s, func(d ops.Dispatcher) []ops.Handle { return []ops.Handle{gradient(d, factors[k])} })[0], 3*factors[k])
		}), err)...)
	})
}

func TestTheGradientsOfTwoStreamsNeverMix(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(_ int, p process, s *scheduler.Stream, run form, _ bool) error {
		streams := []*scheduler.Stream{s, p.stream(ctx)}
		return errors.Join(clustertest.Each(2, func(k int) error {
			s, factor := streams[k], float32(1+99*k)
			w := weight(s, "")
			return holds(ctx, s, run(s, func(d ops.Dispatcher) []ops.Handle {
				tape := sharedTape(d, w)
				return tape.Gradient(times(tape, w, factor, counted(d)), w)
			})[0], 3*factor)
		})...)
	})
}

func TestAGradientThatIsRefusedInOneProcessFailsInAll(t *testing.T) {
	all, ctx := joinWithDevices(t, 2, 2), clustertest.Context(t)
	clustertest.All(t, 2, func(i int) error {
		s := all[i].stream(ctx)
		w := weight(s, "")
		gradient := func(sources ...ops.Handle) ops.Handle {
			tape := sharedTape(s, w)
			return tape.Gradient(ops.AllReduce(tape, times(tape, w, 1, counted(s)), collectives.Sum), sources...)[0]
		}
		bad, good := gradient([]ops.Handle{w, number(s, 1)}[:1+i]...), gradient(w)
		return errors.Join(failsWith(bad.Wait(ctx), troupe.ErrInvalidArgument, "not on the tape"), holds(ctx, s, good, 10, 10))
	})
}

func TestManyVariablesWithLongNamesMatch(t *testing.T) {
	testenv.Slow(t)
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) (err error) {
		const n = 150 // more than two merged rounds hold
		var weights []ops.Handle
		for k := range n {
			weights = append(weights, weight(s, strings.Repeat("\x00", 1020)+strconv.Itoa(k)))
		}
		for k, g := range inOrder(i, run(s, func(d ops.Dispatcher) []ops.Handle {
			tape, loss := sharedTape(d, weights...), number(d, 0)
			for k, w := range weights {
				loss = ops.Add(tape, loss, times(tape, w, float32(k), counted(d)))
			}
			return tape.Gradient(loss, inOrder(i, weights...)...)
		})...) {
			err = errors.Join(err, holds(ctx, s, g, float32(3*k)))
		}
		return err
	})
}

func TestAnUnusedSourceOf16BitsGetsTheOthersGradient(t *testing.T) {
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	clustertest.All(t, 2, func(i int) error {
		s := all[i].stream(ctx)
		half := func(d ops.Dispatcher, h ops.Handle) ops.Handle { return ops.Cast(d, h, tensor.Float16) }
		both := []ops.Handle{half(s, number(s, 5)), half(s, number(s, 7))}
		tape := sharedTape(s, both...)
		g := tape.Gradient(ops.Mul(tape, both[i], half(s, counted(s))), both...)
		return errors.Join(holds(ctx, s, g[0], 1), holds(ctx, s, g[1], 2))
	})
}

func TestTheResultOfAStatefulOpDiffersBetweenProcesses(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) (err error) {
		w := weight(s, "")
		for _, stateful := range []bool{true, false} {
			next, _ := ops.NewOp(ops.Def{Name: "Next", Stateful: stateful,
				Shape:  func(c *ops.ShapeContext) error { c.SetOutput(0, ops.Spec{DType: tensor.Float32}); return nil },
				Kernel: func(k *ops.KernelContext) error { k.SetOutput(0, tensor.Scalar(float32(1+9*i))); return nil },
			})
			g := run(s, func(d ops.Dispatcher) []ops.Handle {
				tape := sharedTape(d, w)
				return tape.Gradient(times(tape, w, 1, ops.Apply(tape, next, ops.Attrs{})[0]), w)
			})
			err = errors.Join(err, holds(ctx, s, g[0], map[bool]float32{true: 11, false: 5.5}[stateful]))
		}
		return err
	})
}

func TestAModelThatIsMadeAgainMatchesThatOfAProcessWithNoPast(t *testing.T) {
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	weight(all[0].engine.Stream(ctx), "")
	weight(all[0].stream(ctx), "")
	regroup(t, all[0].Node, all[1].Node)
	clustertest.All(t, 2, func(i int) error {
		s, own := all[i].stream(ctx), all[i].engine.Stream(ctx)
		a, b := weight(s, ""), weight(own, "")
		err, tape := own.Sync(ctx), sharedTape(s, a, b)
		g := tape.Gradient(ops.Add(tape, times(tape, a, 1, counted(s)), times(tape, b, 100, counted(s))), inOrder(i, a, b)...)
		return errors.Join(err, holds(ctx, s, g[i], 3), holds(ctx, s, g[1-i], 300))
	})
}

func TestTheGradientOfJoinFindsItsRowsInProcessesOfAnySize(t *testing.T) {
	all, ctx := joinWithDevices(t, 3, 2, 3), clustertest.Context(t)
	clustertest.All(t, 3, func(i int) error {
		s := all[i].stream(ctx)
		x, want := ops.Reshape(s, counted(s), 1), []float32{5, 6, 7}[:len(all[i].Ranks())]
		factors, _ := tensor.New(want, len(want))
		tape := autodiff.NewTape(all[i].Stream(ctx))
		tape.Watch(x)
		target := ops.Mul(tape, ops.Join(tape, x, 0), ops.Const(tape, factors))
		return holds(ctx, s, tape.Gradient(target, x)[0], want...)
	})
}

// The first release wrote this function. Given two shared variables, it returns the
// gradients of x(a + 100b), where x counts the replicas from 1.
//
//go:embed testdata/gradient_v1.graph
var oldStep []byte

func TestAGradientThatAnOldReleaseSavedMatchesItsVariables(t *testing.T) {
	f, err := graph.ParseFunction(oldStep)
	if err != nil {
		t.Fatal(err)
	}
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	clustertest.All(t, 2, func(i int) (err error) {
		s := all[i].stream(ctx)
		a, b := weight(s, ""), weight(s, "")
		for _, d := range []ops.Dispatcher{s, autodiff.NewTape(s), autodiff.NewTape(s)} {
			same, swapped := f.Call(d, a, b), f.Call(d, inOrder(i, a, b)...)
			err = errors.Join(err, holds(ctx, s, same[0], 3), holds(ctx, s, same[1], 300),
				holds(ctx, s, swapped[i], 201), holds(ctx, s, swapped[1-i], 102))
		}
		return err
	})
}

func TestTheCollectivesOfAUsersRuleMeetInAnyOrder(t *testing.T) {
	ctx := clustertest.Context(t)
	largest := func(d ops.Dispatcher, b ops.Backward) []ops.Handle {
		return []ops.Handle{ops.AllReduce(d, b.Upstream[0], collectives.Max)}
	}
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) error {
		both := []ops.Handle{weight(s, ""), weight(s, "")}
		g := run(s, func(d ops.Dispatcher) []ops.Handle {
			tape, loss := sharedTape(d, both...), number(d, 0)
			for _, k := range inOrder(i, 0, 1) {
				y := times(tape, both[k], 1, number(d, 1))
				y = ops.CustomGradient(tape, "Largest", largest, y, y)
				loss = ops.Add(tape, loss, ops.Mul(tape, y, ops.Mul(d, counted(d), number(d, float32(1+99*k)))))
			}
			return tape.Gradient(loss, both...)
		})
		return errors.Join(holds(ctx, s, g[0], 4), holds(ctx, s, g[1], 400))
	})
}

func TestSourcesThatAreSharedAlongOneLevelMatchInAnyOrder(t *testing.T) {
	all := joinWithDevices(t, 2, 2)
	for name, run := range forms {
		ctx := clustertest.Context(t)
		clustertest.All(t, 2, func(i int) error {
			s := all[i].stream(ctx)
			pair := []ops.Handle{ops.AllReduce(s, counted(s), collectives.Sum, ops.Level(0)), ops.AllReduce(s, counted(s), collectives.Max, ops.Level(0))}
			g := inOrder(i, run(s, func(d ops.Dispatcher) []ops.Handle {
				tape := autodiff.NewTape(d)
				tape.Watch(inOrder(i, pair...)...)
				loss := ops.Mul(tape, ops.Add(tape, pair[0], ops.Mul(tape, pair[1], number(d, 100))), counted(d))
				return tape.Gradient(loss, inOrder(i, pair...)...)
			})...)
			if err := errors.Join(holds(ctx, s, g[0], 4, 6), holds(ctx, s, g[1], 400, 600)); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
}

func TestASessionsGradientsMatchInAnyOrder(t *testing.T) {
	all, ctx := joinWithDevices(t, 2, 2), clustertest.Context(t)
	clustertest.All(t, 2, func(i int) error {
		s, g := all[i].stream(ctx), new(graph.Graph)
		a, b := weight(s, ""), weight(s, "")
		tape := sharedTape(g, inOrder(i, a, b)...)
		loss := ops.Add(tape, times(tape, a, 1, counted(g)), times(tape, b, 100, counted(g)))
		session, fetches := scheduler.NewSession(g), tape.Gradient(loss, inOrder(i, a, b)...)
		_, differing := session.Run(s, scheduler.Request{Fetches: fetches[:1]})
		got, err := session.Run(s, scheduler.Request{Fetches: fetches})
		if err != nil {
			return err
		}
		return errors.Join(failsWith(differing, collectives.ErrMismatch, "unnamed float32[] variable 2"), holds(ctx, s, got[i], 10, 10), holds(ctx, s, got[1-i], 1000, 1000))
	})
}

func TestAnUnusedTensorThatWasTakenForAnotherIsAnError(t *testing.T) {
	all, ctx := joinWithDevices(t, 2, 2), clustertest.Context(t)
	clustertest.All(t, 2, func(i int) error {
		s, values := all[i].stream(ctx), inOrder[float32](i, 5, 7)
		pair, w := inOrder(i, number(s, values[0]), number(s, values[1])), weight(s, "")
		tape := sharedTape(s, pair[0], pair[1], w)
		loss := times(tape, w, 1, counted(s))
		if i == 1 {
			loss = ops.Mul(tape, loss, pair[0])
		}
		return failsWith(tape.Gradient(loss, pair[0], pair[1], w)[0].Wait(ctx), collectives.ErrMismatch, "not the same tensor")
	})
}

func TestOneProcessMayMakeExtraVariablesOfOtherShapes(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, p process, s *scheduler.Stream, run form, _ bool) error {
		if i == 0 {
			ops.NewVariable(s, tensor.Int64)
			ops.NewVariable(p.engine.Stream(ctx), tensor.Float32, 1)
		}
		own := p.engine.Stream(ctx)
		a, b := weight(s, ""), weight(own, "")
		err := own.Sync(ctx)
		g := inOrder(i, run(s, func(d ops.Dispatcher) []ops.Handle {
			tape := sharedTape(d, a, b)
			return tape.Gradient(ops.Add(tape, times(tape, a, 1, counted(d)), times(tape, b, 100, counted(d))), inOrder(i, a, b)...)
		})...)
		return errors.Join(err, holds(ctx, s, g[0], 3), holds(ctx, s, g[1], 300))
	})
}

// A layer describes an unnamed variable, whose gradient is 3 times its factor.
type layer struct {
	value, factor float32
	length        int
}

func TestUnnamedVariablesThatWereMadeInDifferentOrders(t *testing.T) {
	testenv.Slow(t)
	for _, c := range []struct {
		says   string // or "" for the right gradients
		layers []layer
	}{
		{"", []layer{{0, 1, 1}, {0, 100, 2}}},
		{"made their variables in different orders", []layer{{5, 1, 1}, {7, 100, 1}}},
		{"made their variables in different orders", []layer{{5, 1, 5000}, {7, 100, 5000}}},
		{"sources of other shapes", []layer{{0, 1, 1}, {0, 100, 1}, {0, 7, 2}}},
	} {
		ctx := clustertest.Context(t)
		inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) (err error) {
			for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16} {
				for _, watchesValues := range []bool{false, true} {
					var made []ops.Handle
					for _, l := range inOrder(i, c.layers...) {
						v := ops.NewVariable(s, dtype, l.length)
						v.Assign(s, ops.Cast(s, ops.Fill(s, number(s, l.value), l.length), dtype))
						made = append(made, v.Handle())
					}
					for k, g := range run(s, func(d ops.Dispatcher) []ops.Handle {
						sources := inOrder(i, slices.Clone(made)...)
						for k, h := range sources {
							if watchesValues {
								sources[k] = ops.VariableOf(h).Read(d)
							}
						}
						tape, loss := sharedTape(d, sources...), number(d, 0)
						for k, h := range sources {
							if !watchesValues {
								h = ops.VariableOf(h).Read(tape)
							}
							x := ops.Mul(d, counted(d), number(d, c.layers[k].factor))
							loss = ops.Add(tape, loss, ops.Sum(tape, ops.Mul(tape, ops.Cast(tape, h, tensor.Float32), x)))
						}
						return tape.Gradient(loss, sources...)
					}) {
						if c.says == "" {
							err = errors.Join(err, holds(ctx, s, ops.Mean(s, g), 3*c.layers[k].factor))
						} else {
							err = errors.Join(err, failsWith(g.Wait(ctx), collectives.ErrMismatch, c.says))
						}
					}
				}
			}
			return err
		})
	}
}

func TestAVariableThatNobodyUsesNeedsNoValue(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(_ int, _ process, s *scheduler.Stream, run form, _ bool) error {
		all := []ops.Handle{weight(s, ""), ops.NewVariable(s, tensor.Float32).Handle(), weight(s, "")}
		g := run(s, func(d ops.Dispatcher) []ops.Handle {
			tape := sharedTape(d, all...)
			g := tape.Gradient(ops.Add(tape, times(tape, all[0], 1, counted(d)), times(tape, all[2], 100, counted(d))), all...)
			return slices.DeleteFunc(g, func(h ops.Handle) bool { return h == ops.Handle{} })
		})
		return errors.Join(holds(ctx, s, g[0], 3), holds(ctx, s, g[1], 300), s.Sync(ctx))
	})
}

func TestACollectiveOnATapeObligesEveryProcessToDifferentiate(t *testing.T) {
	all, ctx := joinWithDevices(t, 1, 1), clustertest.Context(t)
	clustertest.All(t, 2, func(i int) error {
		s := all[i].stream(ctx)
		w, tape := weight(s, ""), autodiff.NewTape(s)
		tape.Watch(w)
		part := counted(s)
		if i == 0 {
			part = times(tape, w, 1, part)
		}
		g := tape.Gradient(ops.AllReduce(tape, part, collectives.Sum), w)[0]
		err := failsWith(g.Wait(ctx), collectives.ErrMismatch, "different collectives")

		tape = autodiff.NewTape(s)
		tape.Watch(w)
		if loss := times(tape, w, 5, ops.AllReduce(s, counted(s), collectives.Sum)); i == 0 {
			err = errors.Join(err, holds(ctx, s, tape.Gradient(loss, w)[0], 15))
		}
		tape = sharedTape(s, w)
		return errors.Join(err, holds(ctx, s, tape.Gradient(times(tape, w, 1, counted(s)), w)[0], 3))
	})
}

func TestAnErrorNamesTheUnnamedVariableThatOnlyOneProcessAsksFor(t *testing.T) {
	ctx := clustertest.Context(t)
	inEveryForm(t, func(i int, _ process, s *scheduler.Stream, run form, _ bool) (err error) {
		all := []ops.Handle{weight(s, ""), weight(s, ""), weight(s, "")}
		gradient := func(sources ...ops.Handle) ops.Handle {
			return run(s, func(d ops.Dispatcher) []ops.Handle {
				tape, loss := sharedTape(d, sources...), number(d, 0)
				for _, w := range sources {
					loss = ops.Add(tape, loss, times(tape, w, 1, counted(d)))
				}
				return tape.Gradient(loss, sources...)
			})[0]
		}
		for _, sources := range [][]ops.Handle{all[:2+i], all[2-i:], {all[0], all[1+i]}} {
			err = errors.Join(err, failsWith(gradient(sources...).Wait(ctx), collectives.ErrMismatch, "unnamed float32[] variable"))
		}
		return errors.Join(err, holds(ctx, s, gradient(all...), 3))
	})
}
