package devices_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"weak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func TestTheLifeOfAVariable(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		for _, device := range []string{"CPU:1", f.P} {
			s := f.S
			v, other := ops.NewVariable(s.On(device), tensor.Float32), ops.NewVariable(s.On(device), tensor.Float32)
			hasShape(f, v.Handle(), "float32[]")
			f.Fails(v.Read(s), troupe.ErrFailedPrecondition)
			f.Fails(v.AssignAdd(s, num(s, 1)), troupe.ErrFailedPrecondition)

			twelve := num(s, 12)
			v.Assign(s, twelve)
			other.Assign(s, twelve)
			before := v.Read(s.On("CPU:2"))
			f.On(before, device)
			v.AssignAdd(s, num(s, 4))
			f.Reads(v.AssignSub(s, num(s, 1)), "float32 15")
			f.Fails(v.AssignAdd(s, vec(s, 1)), invalid, "float32[]", "float32[1]")
			f.Fails(v.Assign(s, vec(s, 1)), invalid, "float32[]", "float32[1]")
			f.Fails(v.Assign(s, ops.Scalar(s, 1.0)), invalid, "float64")
			f.Reads(v.Read(s), "float32 15")
			f.Reads(other.Read(s), "float32 12")

			f.Reads(v.Destroy(s), "bool true")
			for _, h := range []ops.Handle{v.Read(s), v.Assign(s, twelve), v.AssignAdd(s, twelve), v.Destroy(s)} {
				f.Fails(h, troupe.ErrNotFound)
			}
			f.Reads(before, "float32 12")
		}
	})
}

func TestVariablesAndTensorsAreNotConfused(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		for _, s := range []ops.Dispatcher{f.S, f.SP} {
			h := ops.NewVariable(s, tensor.Float32).Handle()
			_, err := h.Value(f.Context())
			f.Is(err, invalid, "read the variable")
			for _, misuse := range []ops.Handle{ops.Neg(s, h), ops.Copy(s, h, "CPU:2"), ops.Join(s, h, 0), ops.Unpack(s, h, 2)[0]} {
				f.Fails(misuse, invalid)
			}
			f.Fails(ops.VariableOf(m(s)).Read(s), invalid, "not a variable")
			f.Fails(ops.Variable{}.Read(s), invalid)
			f.Fails(ops.NewVariable(s, 0).Read(s), invalid, "element type")
		}
	})
}

func TestConcurrentUpdatesAreNotLost(t *testing.T) {
	updates := testenv.Size(100, 25)
	enginetest.BothModes(t, func(f *fixture) {
		for _, device := range []string{"CPU:0", f.P} {
			for _, length := range []int{1, 10_000} { // on the senders, and on the workers
				s := f.S.On(device)
				v, ones := ops.NewVariable(s, tensor.Float32, length), ops.Fill(s, num(s, 1), length)
				ready(f, v.Assign(s, ops.ZerosLike(s, ones)))
				var all sync.WaitGroup
				for range 8 {
					all.Go(func() {
						s := f.Stream(f.Context())
						for range updates {
							v.AssignAdd(s, ones)
						}
						f.Reads(ops.Equal(s, ops.Min(s, v.Read(s)), num(s, 0)), "bool false")
					})
				}
				all.Wait()
				f.Reads(ops.Min(s, v.Read(s)), fmt.Sprint("float32 ", 8*updates))
			}
		}
	})
}

func TestAMirroredVariableHasAComponentOnEachReplica(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		v := ops.NewVariable(f.SP, tensor.Float32)
		v.Assign(f.SP, num(f.S, 20))
		f.Holds(v.Read(f.SP), "{20, 20}")
		v.AssignAdd(f.SP, nums(f.SP, 3, -2))
		for i, h := range ops.Unpack(f.SP, v.Read(f.SP), 2) {
			f.Holds(h, []string{"23", "18"}[i])
			f.On(h, fmt.Sprint("CPU:", i))
		}
	})
}

func TestDestroyFreesEveryComponent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		v := ops.NewVariable(f.SP, tensor.Float32)
		var components [2]weak.Pointer[tensor.Tensor]
		enginetest.Through(f.SP, v.Assign(f.SP, nums(f.SP, 1, 2)), func(k *ops.KernelContext) error {
			components[k.Replica()] = weak.Make(k.Input(0))
			return nil
		})
		alive := func() [2]bool {
			synctest.Wait()
			runtime.GC()
			return [2]bool{components[0].Value() != nil, components[1].Value() != nil}
		}
		before := alive()
		v.Destroy(f.SP)
		if after := alive(); before != [2]bool{true, true} || after != [2]bool{} {
			t.Errorf("alive before: %v; after: %v", before, after)
		}
		runtime.KeepAlive(v)
	})
}

func TestAShardedVariableHoldsOnePieceOnEachReplica(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		s := f.SP
		v, whole := ops.NewShardedVariable(s, tensor.Float32, tensor.Shape{3}, 0), vec(s, 1, 2, 3)
		f.Fails(v.Assign(s, whole), invalid, "not float32[3]")
		v.Assign(s, ops.Split(s, whole, 0))
		f.Holds(v.AssignAdd(s, v.Read(s)), "{[2 4], [6]}")
		f.Holds(ops.Join(s, v.Read(s), 0), "[2 4 6]")
		f.Fails(ops.NewShardedVariable(s, tensor.Float32, tensor.Shape{3}, 1).Handle(), invalid, "no axis 1")
	})
}

func TestAVariableTellsHowItIsSharded(t *testing.T) {
	f := enginetest.New(t)
	if axis, length, sharded := ops.Internal(seal.Key{}).Sharding(ops.NewShardedVariable(f.SP, tensor.Float32, tensor.Shape{2, 5}, -1)); axis != 1 || length != 5 || !sharded {
		t.Errorf("got the axis %d, the length %d and %t", axis, length, sharded)
	}
	if _, _, sharded := ops.Internal(seal.Key{}).Sharding(ops.NewVariable(f.SP, tensor.Float32, 2, 5)); sharded {
		t.Error("a mirrored variable says that it is sharded")
	}
}

func TestAnUnknownLengthAdmitsAnyAssignment(t *testing.T) {
	f := enginetest.New(t)
	v := ops.NewVariable(f.S, tensor.Float32, tensor.Unknown)
	v.Assign(f.S, vec(f.S, 1))
	f.Holds(v.Assign(f.S, vec(f.S, 1, 2)), "[1 2]")
	f.Fails(v.AssignAdd(f.S, vec(f.S, 1)), invalid, "[2]", "[1]")
}

func TestAnUpdateThatOneReplicaRefusesLandsOnNone(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		s := f.SP
		v := ops.NewVariable(s, tensor.Float32, 2)
		v.Assign(s, vec(s, 1, 2))
		for range 100 {
			f.Fails(v.AssignAdd(s, ops.Pack(s, vec(s, 1, 1), vec(s, 1, 1, 1))), invalid, "CPU:1")
			f.Holds(v.Read(s), "{[1 2], [1 2]}")
		}
	})
}

func TestACancelledUpdateGivesUpItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := enginetest.New(t)
		v := ops.NewVariable(f.SP, tensor.Float32)
		ready(f, v.Assign(f.SP, num(f.S, 0)))
		release := f.Hold("CPU:1")
		ctx, cancel := context.WithCancel(t.Context())
		halfDone, waiting := v.AssignAdd(f.Stream(ctx), num(f.S, 100)), v.AssignAdd(f.Stream(ctx), num(f.S, 10))
		last := v.AssignAdd(f.S, num(f.S, 1))
		synctest.Wait()
		cancel()
		f.Fails(halfDone, context.Canceled, "waiting for CPU:1")
		f.Fails(waiting, context.Canceled)
		release()
		f.Holds(last, "{1, 1}")
	})
}

func TestAnUpdateThatRacesWithACancelLandsExactlyIfItSucceeds(t *testing.T) {
	const length = 5000 // enough to run on the workers
	f := enginetest.New(t)
	v, ones := ops.NewVariable(f.SP, tensor.Float32, length), ops.Fill(f.SP, num(f.S, 1), length)
	ready(f, v.Assign(f.SP, ones))
	var landed atomic.Int32
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for try := range 200 {
				ctx, cancel := context.WithCancel(t.Context())
				update := v.AssignAdd(f.Stream(ctx), ones)
				for range try {
					runtime.Gosched()
				}
				cancel()
				if err := update.Wait(t.Context()); err == nil {
					landed.Add(1)
				} else if !errors.Is(err, context.Canceled) {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	t.Logf("%d of 800 landed", landed.Load())
	f.Holds(ops.Max(f.SP, v.Read(f.SP)), fmt.Sprintf("{%d, %[1]d}", 1+landed.Load()))
}
