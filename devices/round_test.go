package devices_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func sumsRight(f *fixture) {
	f.Helper()
	s := f.Stream(f.Context()).On(f.P)
	f.Holds(ops.AllReduce(s, nums(s, 1, 2), collectives.Sum), "{3, 3}")
}

func TestAllReduce(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		single := f.S.On(f.Parallel("CPU:2"))
		for op, want := range map[collectives.Op]string{
			collectives.Sum: "{3, 3}", collectives.Mean: "{1.5, 1.5}", collectives.Min: "{1, 1}", collectives.Max: "{2, 2}",
		} {
			f.Holds(ops.AllReduce(f.SP, nums(f.SP, 1, 2), op), want)
			f.Holds(ops.AllReduce(single, nums(single, 7), op), "{7}")
			f.Holds(ops.AllReduce(f.S, num(f.S, 7), op), "7")
		}
		f.Holds(ops.AllReduce(f.S, nums(f.SP, 7, 9), collectives.Prod), "{63, 63}")
		f.Holds(ops.AllReduce(f.SP, ops.Fill(f.SP, num(f.S, 1), 0, 2), collectives.Sum), "{[], []}")
		large := ops.AllReduce(f.SP, ops.Fill(f.SP, nums(f.SP, 1, 2), 1<<20), collectives.Sum)
		f.Holds(ops.Add(f.S, ops.Min(f.S, large), ops.Max(f.S, large)), "{6, 6}")
	})
}

func TestBroadcastGatherScatterAndExchange(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		s := f.SP
		uneven := ops.Pack(s, vec(s, 1, 2), vec(s, 3, 4, 5))
		f.Holds(ops.Broadcast(s, nums(s, 1, 2), 1), "{2, 2}")
		f.Holds(ops.AllGather(s, uneven), "{[1 2 3 4 5], [1 2 3 4 5]}")
		f.Holds(ops.AllToAll(s, uneven), "{[1 3 4], [2 5]}")
		f.Holds(ops.ReduceScatter(s, ops.Pack(s, vec(s, 1, 2, 3), vec(s, 10, 20, 30)), collectives.Sum), "{[11 22], [33]}")
		f.Holds(ops.ReduceScatter(s, vec(s, 4), collectives.Sum), "{[8], []}")
		ones := func(shape ...int) ops.Handle { return ops.Fill(f.S, num(s, 1), shape...) }
		hasShape(f, ops.AllGather(s, ops.Pack(s, ones(0, 2), ones(3, 2))), "float32[3 2]")
		hasShape(f, ops.AllGather(s, ops.Pack(s, ones(2, 0), ones(3, 0))), "float32[5 0]")
		f.Holds(ops.Sum(s, ops.AllGather(s, ones(300, 100))), "{60000, 60000}")
		f.Holds(ops.Sum(s, ops.AllToAll(s, ones(301, 100))), "{30200, 30000}")
	})
}

func TestAMistakeFailsOnlyItsRound(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		s := f.SP
		fails := func(h ops.Handle, kind error, parts ...string) {
			f.Helper()
			f.Is(f.Fails(h, kind, parts...), invalid)
			sumsRight(f)
		}
		fails(ops.AllReduce(s, ops.Pack(s, vec(s, 1, 2), vec(s, 1, 2, 3)), collectives.Sum), collectives.ErrMismatch, "[2]", "[3]")
		fails(ops.AllReduce(s, ops.Pack(s, m(s), vec(s, 1, 2, 3, 4)), collectives.Sum), collectives.ErrMismatch, "[2 2]", "[4]")
		fails(ops.AllGather(s, ops.Pack(s, m(s), ops.Fill(f.S, num(s, 1), 2, 3))), collectives.ErrMismatch, "[? 2]", "[? 3]")
		fails(ops.AllGather(s, ops.Pack(s, vec(s, 1), num(s, 1))), invalid, "CPU:1", "scalar")
		fails(ops.Broadcast(s, nums(s, 1, 2), 2), invalid, "no replica 2")
		fails(ops.AllReduce(s, ops.Scalar(s, int32(1)), collectives.Mean), invalid, "int32")
		fails(ops.AllReduce(s, num(s, 1), 0), invalid, "not a reduction")
		fails(ops.AllReduce(s, num(s, 1), collectives.Sum, ops.Level(1)), invalid, "no level 1")
		fails(ops.AllReduce(s, num(s, 1), collectives.Sum, ops.Level(-1)), invalid, "level")
		fails(ops.AllReduce(s, num(s, 1), collectives.Sum, ops.Level(0), ops.Level(0)), invalid, "level")
	})
}

func TestAFailedAssertionEndsTheRoundAfterIt(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		s := f.SP
		checkedSum := func(second bool) ops.Handle {
			checked := ops.Assert(s, ops.Pack(s, ops.Scalar(s, true), ops.Scalar(s, second)), "the flag is down")
			return ops.AllReduce(s, ops.After(s, nums(s, 1, 2), checked), collectives.Sum)
		}
		f.Holds(checkedSum(true), "{3, 3}")
		if err := f.Fails(checkedSum(false), invalid, "the flag is down", "CPU:1"); errors.Is(err, context.Canceled) {
			f.Error(err)
		}
		f.Holds(checkedSum(true), "{3, 3}")
	})
}

func TestCollectivesRunAlongEitherLevel(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		right := f.Parallel("CPU:2", "CPU:3")
		s := f.S.On(f.Parallel(f.P, right))
		x := ops.Pack(s, nums(f.SP, 1, 2), nums(s.On(right), 10, 20))
		f.Holds(ops.AllReduce(s, x, collectives.Sum), "{{33, 33}, {33, 33}}")
		f.Holds(ops.AllReduce(s, x, collectives.Sum, ops.Level(0)), "{{11, 22}, {11, 22}}")
		f.Holds(ops.AllReduce(s, x, collectives.Sum, ops.Level(1)), "{{3, 3}, {30, 30}}")
		f.Holds(ops.Broadcast(s, x, 1, ops.Level(0)), "{{10, 20}, {10, 20}}")
		f.Holds(ops.ReplicaIndex(s), "{{0, 1}, {2, 3}}")
		f.Holds(ops.ReplicaIndex(s, ops.Level(0)), "{{0, 0}, {1, 1}}")
		f.Holds(ops.Split(s, vec(s, 5, 6), 0, ops.Level(1)), "{{[5], [6]}, {[5], [6]}}")

		ragged := f.Parallel(f.P, "CPU:2")
		s = s.On(ragged)
		x = ops.Pack(s, nums(f.SP, 1, 2), num(s, 4))
		f.Holds(ops.AllReduce(s, x, collectives.Sum), "{{7, 7}, 7}")
		f.Holds(ops.AllReduce(s, x, collectives.Sum, ops.Level(1)), "{{3, 3}, 4}")
		f.Fails(ops.AllReduce(s, x, collectives.Sum, ops.Level(0)), invalid, "PARALLEL:0 has 2 and CPU:2 has 1")

		s = s.On(f.Parallel("CPU:3", ragged))
		f.Holds(ops.ReplicaCount(s, ops.Level(2)), "{1, {{2, 2}, 1}}")
		f.Fails(ops.ReplicaCount(s, ops.Level(1)), invalid, "level 1")
	})
}

func TestARoundThatRunsOutOfTimeNamesWhoIsMissing(t *testing.T) {
	for name, deadline := range map[string]time.Duration{"the stream's deadline": time.Hour, "the engine's timeout": 0} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := enginetest.New(t, troupe.WithRoundTimeout(time.Minute))
				x, ctx := ready(f, nums(f.SP, 100, 200)), t.Context()
				if deadline > 0 {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, deadline)
					defer cancel()
				}
				release, start := f.Hold("CPU:1"), time.Now()
				err := ops.AllReduce(f.Stream(ctx), x, collectives.Sum).Wait(ctx)
				f.Is(err, context.DeadlineExceeded, "waiting for CPU:1")
				if round, ok := errors.AsType[*collectives.RoundError](err); !ok || !slices.Equal(round.Missing, []int{1}) {
					t.Errorf("the round's error is %#v", round)
				}
				if waited := time.Since(start); waited < max(deadline, time.Minute) {
					t.Errorf("it gave up after %v", waited)
				}
				next := ops.AllReduce(f.SP, ops.Copy(f.S, num(f.S, 1), f.P), collectives.Sum)
				release()
				f.Holds(next, "{2, 2}")
				sumsRight(f)
			})
		})
	}
}

func TestADeadlineNamesTheReplicaThatHoldsUpARoundsInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s := f.Stream(ctx).On(f.P)
		slow := enginetest.Through(s, nums(s, 1, 2), func(k *ops.KernelContext) error {
			if k.Replica() == 1 {
				return enginetest.Await(k, nil)
			}
			return nil
		})
		f.Is(ops.AllReduce(s, slow, collectives.Sum).Wait(ctx), context.DeadlineExceeded, "waiting for CPU:1")
		sumsRight(f)
	})
}

func TestARoundThatWaitsDisturbsNobodyAndCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		other, sharing := f.S.On(f.Parallel("CPU:2", "CPU:3")), f.S.On(f.Parallel("CPU:0", "CPU:2"))
		x, y := ready(f, nums(f.SP, 1, 2)), ready(f, nums(other, 3, 4))
		releaseFirst, releaseOther := f.Hold("CPU:1"), f.Hold("CPU:3")
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := ops.AllReduce(f.Stream(ctx), x, collectives.Sum)
		spared, elsewhere := ops.AllReduce(f.S, x, collectives.Max), ops.AllReduce(f.S, y, collectives.Sum)
		synctest.Wait()
		if _, arrivals := f.Traffic(f.P); arrivals != 2 {
			t.Fatalf("CPU:0 has come to %d rounds, not 2", arrivals)
		}
		f.Holds(ops.AllReduce(sharing, nums(sharing, 5, 6), collectives.Sum), "{11, 11}")

		cancel()
		f.Fails(cancelled, context.Canceled, "CPU:1")
		releaseFirst()
		releaseOther()
		f.Holds(spared, "{2, 2}")
		f.Holds(elsewhere, "{7, 7}")
		sumsRight(f)
	})
}

func TestConcurrentRoundsNeverMix(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		var all sync.WaitGroup
		for k := range 8 {
			s := f.SP // half of them share a stream
			if k%2 == 0 {
				s = f.Stream(f.Context()).On(f.P)
			}
			all.Go(func() {
				x := nums(s, float32(k), float32(2*k))
				var sums []ops.Handle
				for i := range 100 {
					if i%10 == 0 { // move to the workers
						x = enginetest.Through(s, x, func(*ops.KernelContext) error { return nil })
					}
					sums = append(sums, ops.AllReduce(s, x, collectives.Sum))
				}
				for _, sum := range sums {
					f.Holds(sum, fmt.Sprintf("{%d, %[1]d}", 3*k))
				}
			})
		}
		all.Wait()
	})
}

func TestTheBitsOfASumDoNotDependOnWhoComesLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		s := f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2", "CPU:3"))
		v := []float32{1e8, 3, -1e8, 5}
		x := ready(f, nums(s, v...))
		for last := range v {
			release := f.Hold(fmt.Sprint("CPU:", last))
			sum := ops.AllReduce(s, x, collectives.Sum)
			synctest.Wait()
			release()
			f.Reads(sum, tensor.Scalar((v[0]+v[1])+(v[2]+v[3])).String())
		}
	})
}
