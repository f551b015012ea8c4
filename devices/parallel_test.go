package devices_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestPackMultiplyAndUnpack(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		x := nums(f.SP, 3, -2)
		components := ops.Unpack(f.SP, ops.Mul(f.SP, x, x), 2)
		for i, want := range []string{"float32 9", "float32 4"} {
			f.Reads(components[i], want)
			f.On(components[i], fmt.Sprint("CPU:", i))
		}
		integers := ops.Pack(f.SP, ops.Scalar(f.S, int32(5)), ops.Scalar(f.S, int32(6)))
		f.Holds(integers, "{5, 6}")
		hasShape(f, integers, "int32[]")
		f.Holds(ops.Fill(f.SP, nums(f.SP, 10, 11), 2), "{[10 10], [11 11]}")
	})
}

func TestMistakesInPackingAreRefused(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		single := f.S.On(f.Parallel("CPU:0"))
		f.Fails(nums(single, 1, 2), invalid, "not 2")
		f.Fails(ops.Unpack(single, nums(single, 1), 2)[1], invalid, "not 2")
		f.Fails(ops.Pack(single, nums(single, 1)), invalid, "parallel tensor")
		f.Fails(ops.Unpack(f.SP, num(f.S, 1), 2)[0], invalid, "not a parallel device")
		f.Fails(ops.Pack(f.SP), invalid)
		f.Fails(ops.Pack(f.SP, num(f.S, 1), ops.Scalar(f.S, int32(1))), invalid, "float32", "int32")
		f.Fails(nums(f.S, 1, 2), invalid, "placed on a parallel device")
		f.Fails(nums(f.S.On("CPU:0"), 1), invalid, "placed on a parallel device")
		for _, n := range []int{0, -1, 1 << 30} {
			f.Fails(ops.Unpack(f.SP, nums(f.SP, 1, 2), n)[0], invalid)
		}
	})
}

func TestAnOrdinaryTensorIsGivenToEveryReplica(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		f.Holds(ops.Mul(f.SP, nums(f.SP, 1, 2), num(f.S, 3)), "{3, 6}")
		f.Holds(ops.Copy(f.S, num(f.S, 3), f.P), "{3, 3}")
	})
}

func TestAnOpFollowsItsParallelInputs(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		x := nums(f.SP, 1, 2)
		f.On(ops.Mul(f.S, num(f.S, 3), x), f.P)
		other := f.Parallel("CPU:0", "CPU:1")
		y := nums(f.S.On(other), 3, 3)
		f.Fails(ops.Mul(f.S, x, y), invalid, f.P, other)
		f.Fails(ops.Mul(f.SP, x, y), invalid, f.P, other)
		f.Holds(ops.Mul(f.S, x, ops.Copy(f.S, y, f.P)), "{3, 6}")
	})
}

func TestAParallelTensorHasAValueOnlyIfItsComponentsAreEqual(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		f.Reads(nums(f.SP, 3, 3), "float32 3")
		f.Reads(ops.Copy(f.S, nums(f.SP, 3, 3), "CPU:0"), "float32 3")
		f.Reads(nums(f.S.On(f.Parallel("CPU:1")), 7), "float32 7")
		_, err := nums(f.SP, 3, 4).Value(f.Context())
		f.Is(err, invalid, "unpack")
		f.Fails(ops.Copy(f.S, nums(f.SP, 3, 4), "CPU:0"), invalid, "unpack")
		f.Holds(ops.Sum(f.S.On("CPU:2"), ops.Fill(f.SP, nums(f.SP, 2, 2), 10_000)), "20000")
	})
}

func TestAParallelTensorPrintsEachDeviceBesideItsValue(t *testing.T) {
	f := enginetest.New(t)
	nested := f.S.On(f.Parallel(f.P, "CPU:2"))
	got := ops.Pack(nested, nums(f.SP, 3, 3), vec(f.S, 1, 2)).String()
	if got != "{PARALLEL:0: {CPU:0: float32 3, CPU:1: float32 3}, CPU:2: float32[2] [1 2]}" {
		t.Error(got)
	}
}

func TestComponentsMayDifferInShape(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		s := f.SP
		hasShape(f, ops.Pack(s, vec(s, 3, 4), vec(s, 5, 6, 7)), "float32[?]")
		hasShape(f, ops.Pack(s, m(s), ops.Fill(f.S, num(s, 0), 2, 5)), "float32[2 ?]")

		ranks := ops.Pack(s, num(s, 2), vec(s, 3, 4))
		f.Holds(ops.Mul(s, ranks, ranks), "{4, [9 16]}")
		f.Holds(ops.Cast(s, ops.Size(s, ranks), tensor.Int32), "{1, 2}")
		_, err := ranks.Shape(f.Context())
		f.Is(err, invalid, "[] on CPU:0", "[2] on CPU:1")
	})
}

func TestParallelDevicesNest(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		q := f.Parallel(f.P, "CPU:2")
		s := f.S.On(q)
		x := ops.Pack(s, nums(f.SP, 1, 2), num(s, 3))
		for _, three := range []ops.Handle{ops.Pack(s, nums(f.SP, 3, 3), num(s, 3)), nums(s, 3, 3), nums(f.SP, 3, 3), num(s, 3)} {
			product := ops.Mul(f.S, three, x)
			f.On(product, q)
			f.Holds(product, "{{3, 6}, 9}")
		}
		outer := ops.Unpack(s, x, 2)
		inner := ops.Unpack(s, outer[0], 2)
		f.On(outer[0], f.P)
		for i, h := range []ops.Handle{inner[0], inner[1], outer[1]} {
			f.On(h, fmt.Sprint("CPU:", i))
			f.Holds(h, fmt.Sprint(i+1))
		}
	})
}

func TestImpossibleParallelDevicesAreRefused(t *testing.T) {
	f := enginetest.New(t)
	for _, members := range [][]string{nil, {"GPU:0"}, {""}, {"PARALLEL:1"}, {"CPU:0", "CPU:0"}, {f.P, f.P}, {f.P, "CPU:1"}} {
		_, err := f.Engine.Parallel(members...)
		f.Is(err, invalid)
	}
	deep := f.P
	for range 7 {
		deep = f.Parallel(deep)
	}
	f.Reads(ops.AllReduce(f.S.On(deep), num(f.S, 1), collectives.Sum), "float32 2")
	_, err := f.Engine.Parallel(deep)
	f.Is(err, invalid, "8 deep")

	for err = nil; err == nil; {
		_, err = f.Engine.Parallel("CPU:0")
	}
	if f.Is(err, troupe.ErrResourceExhausted); len(f.Engine.Devices()) != 4096 {
		t.Errorf("the engine stopped at %d devices", len(f.Engine.Devices()))
	}
}

func TestOpsOnTwoParallelDevicesEndInAnyOrder(t *testing.T) {
	f := enginetest.New(t)
	other := f.S.On(f.Parallel("CPU:2", "CPU:3"))
	release := f.Hold("CPU:1")
	first := ops.Neg(f.SP, nums(f.SP, 1, 2))
	ops.Neg(f.SP, first) // abandoned
	f.Holds(ops.Neg(other, nums(other, 3, 4)), "{-3, -4}")
	release()
	f.Holds(first, "{-1, -2}")
	f.Holds(ops.Neg(f.SP, first), "{1, 2}")
}

func TestEachReplicaKnowsItsIndex(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		f.Holds(ops.ReplicaIndex(f.SP), "{0, 1}")
		for i, h := range ops.Unpack(f.S, ops.ReplicaIndex(f.SP), 2) {
			f.Reads(h, fmt.Sprint("int32 ", i))
			f.On(h, fmt.Sprint("CPU:", i))
		}
		f.Holds(ops.ReplicaCount(f.SP), "{2, 2}")
		f.Holds(ops.ReplicaIndex(f.S.On("CPU:3")), "0")
	})
}

func TestSplitAndJoin(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		s := f.S.On(f.Parallel(f.P, "CPU:2"))
		pieces := ops.Split(s, vec(s, 1, 2, 3, 4, 5, 6, 7), 0)
		f.Holds(pieces, "{{[1 2 3], [4 5]}, [6 7]}")
		whole := ops.Join(s, pieces, 0)
		f.Holds(whole, "[1 2 3 4 5 6 7]")
		f.On(whole, "CPU:0")

		columns := ops.Split(s, m(s), -1)
		f.Holds(columns, "{{[[1] [3]], [[2] [4]]}, []}")
		f.Reads(ops.Join(s, columns, 1), enginetest.PrintedM)
		f.Reads(ops.Join(f.S, ops.Split(f.S, m(s), 0), 0), enginetest.PrintedM)
		hasShape(f, ops.Join(s, ops.Fill(s, num(s, 1), 100, 100), 0), "float32[300 100]")

		f.Fails(ops.Split(s, m(s), 2), invalid, "no axis 2")
		f.Fails(ops.Join(s, columns, 0), invalid, "[2 1]", "[2 0]")
	})
}

func TestTheCallerGetsTheFirstCauseAndNotItsEcho(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		for try := range 200 {
			culprit := try % 2
			waiting, echo := make(chan struct{}), make(chan error, 1)
			h := enginetest.Through(f.SP, m(f.S), func(k *ops.KernelContext) error {
				if k.Replica() == culprit {
					<-waiting
					return errBroken
				}
				close(waiting)
				err := enginetest.Await(k, nil)
				echo <- context.Cause(k.Context())
				return err
			})
			if err := f.Fails(h, errBroken, fmt.Sprint("CPU:", culprit)); errors.Is(err, context.Canceled) {
				f.Fatal(err)
			}
			f.Is(<-echo, errBroken)
		}
	})
}

func TestReplicasRunAtTheSameTime(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		var entered sync.WaitGroup
		entered.Add(2)
		f.Holds(enginetest.Through(f.SP, nums(f.SP, 1, 2), func(*ops.KernelContext) error {
			entered.Done()
			entered.Wait()
			return nil
		}), "{1, 2}")
	})
}

func TestReplicasMustAgreeOnTheTypeOfAnOutput(t *testing.T) {
	f := enginetest.New(t)
	byLength, err := ops.NewOp(ops.Def{
		Name: "ByLength", Inputs: 1,
		Shape: func(c *ops.ShapeContext) error {
			c.SetOutput(0, ops.Spec{DType: []tensor.DType{tensor.Int8, tensor.Bool}[c.Input(0).Shape[0]], Shape: tensor.Shape{0}})
			return nil
		},
		Kernel: func(*ops.KernelContext) error { return nil },
	})
	f.OK(err)
	empty := ops.Fill(f.S, num(f.S, 0), 0)
	f.Fails(ops.Apply(f.SP, byLength, ops.Attrs{}, ops.Pack(f.SP, empty, vec(f.S, 1)))[0], invalid, "int8", "bool")
}

func TestEveryOpAndArrivalIsAMessage(t *testing.T) {
	const each = 50
	f := enginetest.New(t)
	q := f.Parallel(f.P, "CPU:2")
	s := f.S.On(q)
	x := nums(s, 1, 2)
	for range each {
		f.Holds(ops.AllReduce(s, ops.Mul(s, x, x), collectives.Sum), "{{6, 6}, 6}")
	}
	const issued = 1 + 2*each
	for device, want := range map[string][2]uint64{
		q: {issued, 3 * each}, f.P: {issued}, "CPU:0": {issued}, "CPU:1": {issued}, "CPU:2": {issued}, "CPU:3": {},
	} {
		if own, groups := f.Traffic(device); [2]uint64{own, groups} != want {
			t.Errorf("%s got %d messages and its groups %d, want %v", device, own, groups, want)
		}
	}
}
