package graph_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// These tests run on synctest's clock, where only a sleep takes time.

const opTime = 3 * time.Millisecond

// slowOps passes x through ops that each take that long.
func slowOps(d ops.Dispatcher, x ops.Handle, count int, each time.Duration) ops.Handle {
	for range count {
		x = enginetest.Through(d, x, func(*ops.KernelContext) error { time.Sleep(each); return nil })
	}
	return x
}

func slowFunction(t testing.TB, count int, each time.Duration) *graph.Function {
	return trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
		return handles{ops.AllReduce(d, slowOps(d, in[0], count, each), collectives.Sum)}
	})
}

func TestLongProgramsLetAnotherStreamIn(t *testing.T) {
	for _, programs := range []int{1, 2, 5} {
		t.Run(fmt.Sprint(programs), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := enginetest.New(t)
				long := slowFunction(t, 200, opTime)
				var results handles
				for range programs {
					s := f.Stream(t.Context()).On(f.P)
					results = append(results, long.Call(s, nums(s, 1, 2))[0])
				}
				for i := range 10 {
					time.Sleep(time.Duration(i) * time.Millisecond)
					x, began := num(f.S, 3), time.Now()
					f.Holds(ops.Mul(f.SP, x, x), "{9, 9}")
					if waited := time.Since(began); waited > 10*time.Millisecond+time.Duration(programs)*opTime {
						t.Errorf("an op waited for %v", waited)
					}
				}
				for _, y := range results {
					f.Holds(y, "{3, 3}")
				}
			})
		})
	}
}

func TestSmallWorkBesideALongProgramGetsItsShareOfTime(t *testing.T) {
	const steps, each = 100, 50 * time.Microsecond
	for name, c := range map[string]struct {
		issue func(f *fixture) ops.Handle
		limit time.Duration
	}{
		"a program": {
			func(f *fixture) ops.Handle { return slowFunction(f, steps, each).Call(f.S, num(f.S, 1))[0] },
			10*time.Millisecond + opTime + steps*each,
		},
		"op by op": {
			func(f *fixture) ops.Handle { return slowOps(f.S, num(f.S, 1), steps, each) },
			10*time.Millisecond + steps*(opTime+each),
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := enginetest.New(t)
				s := f.Stream(t.Context())
				y := slowFunction(t, 1000, opTime).Call(s, num(s, 2))[0]
				synctest.Wait()
				began := time.Now()
				f.Holds(c.issue(f), "1")
				if took := time.Since(began); took > c.limit {
					t.Errorf("it took %v, and the limit is %v", took, c.limit)
				}
				f.Holds(y, "2")
			})
		})
	}
}

func TestAPausedProgramEndsBeforeItsStreamsNextBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		var order []int
		s := f.Stream(t.Context())
		for call := range 3 {
			trace(t, specs(scalar), func(d ops.Dispatcher, in handles) handles {
				x := in[0]
				for range 20 {
					x = enginetest.Through(d, x, func(*ops.KernelContext) error {
						order = append(order, call)
						time.Sleep(opTime)
						return nil
					})
				}
				return handles{x}
			}).Call(s, num(s, 1))
		}
		f.Holds(slowOps(f.S, num(f.S, 1), 30, opTime), "1")
		f.OK(s.Sync(t.Context()))
		if len(order) != 60 || !slices.IsSorted(order) {
			t.Errorf("the calls' steps ran in the order %v", order)
		}
	})
}

func TestAChainPausesWhateverItsShape(t *testing.T) {
	const others = 10
	for name, c := range map[string]struct {
		x, y  tensor.Shape
		links int
	}{
		"flat":             {tensor.Shape{1<<18 + 5}, nil, 1},
		"few first rows":   {tensor.Shape{4, 700, 100}, tensor.Shape{100}, 1},
		"one for each row": {tensor.Shape{4, 700, 100}, tensor.Shape{4, 700, 1}, 1},
		"long rows":        {tensor.Shape{4, 1 << 17}, tensor.Shape{4, 1}, others / 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := enginetest.New(t)
				chain := func(d ops.Dispatcher, x, y ops.Handle) ops.Handle {
					for range c.links {
						x = ops.Tanh(d, ops.Add(d, x, y))
					}
					return x
				}
				x, y := ops.RandomUniform(f.S, tensor.Float32, c.x, 1), ops.RandomUniform(f.S, tensor.Float32, c.y, 2)
				want := must(chain(f.S, x, y).Value(t.Context()))

				ran, ranBeforeTheEnd := 0, 0
				got := trace(t, specs(floats(c.x...), floats(c.y...)), func(d ops.Dispatcher, in handles) handles {
					z := chain(d, slowOps(d, in[0], 1, time.Second), in[1])
					return handles{enginetest.Through(d, z, func(*ops.KernelContext) error { ranBeforeTheEnd = ran; return nil })}
				}).Call(f.Stream(t.Context()), x, y)[0]
				other := num(f.S, 1)
				for range others {
					other = enginetest.Through(f.S, other, func(*ops.KernelContext) error { ran++; return nil })
				}
				equal(t, "the same bits", tensor.Equal(must(got.Value(t.Context())), want), true)
				equal(t, "the other stream's ops before the end", ranBeforeTheEnd, others)
			})
		})
	}
}

func TestAPausedProgramIsCancelled(t *testing.T) {
	for _, name := range []string{"cancel", "close"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := enginetest.New(t)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				s := f.Stream(ctx)
				y := slowFunction(t, 200, opTime).Call(s, num(s, 1))[0]
				inside := make(chan struct{})
				enginetest.Through(f.S, num(f.S, 1), func(*ops.KernelContext) error {
					close(inside)
					time.Sleep(time.Second)
					return nil
				})
				if <-inside; name == "cancel" {
					cancel()
				} else {
					f.OK(f.Engine.Close())
				}
				f.Fails(y, context.Canceled)
				time.Sleep(time.Second) // the clock stops when the test ends
			})
		})
	}
}
