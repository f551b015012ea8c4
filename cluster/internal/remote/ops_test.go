package remote_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

func TestAProductOnAnotherTask(t *testing.T) {
	bothModes(t, func(s *site) {
		s.multiplies(cpu(1))
		if !slices.Contains(s.Engine.Devices(), device("localhost", 2, 1)) {
			s.Errorf("the devices are %v", s.Engine.Devices())
		}
		unplaced := ops.Add(s.S, Num(s.S, 1), ops.Copy(s.S, Num(s.S, 2), "/job:localhost/task:2/device:CPU:0"))
		s.On(unplaced, cpu(2))
		s.Reads(unplaced, "float32 3")
	})
}

func TestInputsComeFromAnyTask(t *testing.T) {
	bothModes(t, func(s *site) {
		for _, task := range []int{1, 0} {
			product := ops.MatMul(s.at(task), M(s.S), ops.Copy(s.S, M(s.S), cpu(2)))
			s.On(product, cpu(task))
			s.Reads(product, PrintedMM)
		}
		s.OK(s.S.Sync(s.Context()))
	})
}

func TestAnInputMayBeQueuedBehindOtherCopies(t *testing.T) {
	s := newSite(t)
	productOn := func(output string) *graph.Function {
		return s.trace([]ops.Spec{anyFloats, anyFloats}, func(d ops.Dispatcher, x []ops.Handle) ops.Handle {
			return ops.Identity(ops.On(d, output), ops.MatMul(d, x[0], x[1]))
		})
	}
	for _, device := range []string{cpu(0), cpu(1), device("localhost", 2, 1)} {
		g := s.block(cpu(2))
		for range 50 {
			ops.Copy(s.S, M(s.S), cpu(2))
		}
		input, d := ops.Copy(s.S, M(s.S), cpu(2)), s.S.On(device)
		products := []ops.Handle{ops.MatMul(d, M(s.S), input), productOn("").Call(d, M(s.S), input)[0]}
		leftThere := productOn(cpu(2)).Call(d, M(s.S), input)[0]
		s.awaitQueued(2, 51)
		s.multiplies(device) // so that task has heard of the products, and is not held up by them
		close(g.open)
		for _, product := range products {
			s.On(product, device)
			s.Reads(product, PrintedMM)
		}
		s.On(leftThere, cpu(2))
		s.Reads(leftThere, PrintedMM)
	}
	s.OK(s.S.Sync(s.Context()))
}

func TestAChainRunsToItsEndWithNoAnswerHeard(t *testing.T) {
	s := emptySite(New(t))
	deaf := &newRelayedSite(s)[1].deaf
	deaf.Lock()
	x := Num(s.S, 0)
	for range 200 {
		x = ops.Add(s.at(1), x, Num(s.S, 1))
	}
	reached := make(chan struct{})
	last := through(s.at(1), x, func(*ops.KernelContext) error { close(reached); return nil })
	<-reached
	deaf.Unlock()
	s.Reads(last, "float32 200")
}

func TestTensorsMoveStraightBetweenWorkers(t *testing.T) {
	s := emptySite(New(t))
	relays := newRelayedSite(s)
	const size = 4 << 20
	x := ops.Fill(s.at(1), Num(s.S, 1), size/4)
	p := s.S.On(s.Parallel(cpu(2), device("localhost", 2, 1)))
	s.Reads(ops.Sum(s.at(2), x), "float32 1.048576e+06")
	s.Reads(ops.Sum(p, x), "float32 1.048576e+06")
	// All that the client sends to task 2 passes its relay. What task 2 fetches does not.
	if from, to := relays[1].bytes.Load(), relays[2].bytes.Load(); from < size || to > size/16 {
		t.Errorf("%d bytes left task 1, and the client sent %d to task 2", from, to)
	}
}

func TestAFailureReachesOnlyItsDependents(t *testing.T) {
	bothModes(t, func(s *site) {
		bad := through(s.at(1), M(s.S), func(*ops.KernelContext) error { return fmt.Errorf("%w: no such row", troupe.ErrNotFound) })
		v := variable(s.at(2), 5)
		for _, h := range []ops.Handle{bad, ops.Neg(s.at(1), bad), ops.Neg(s.at(2), bad), ops.Neg(s.at(0), bad), v.Assign(s.S, ops.Sum(s.S, bad))} {
			if err := s.Fails(h, troupe.ErrNotFound); err.Error() != "Probe on "+cpu(1)+": not found: no such row" {
				s.Errorf("the error reads %q", err)
			}
		}
		s.Reads(v.Read(s.S), "float32 5")
		if err := s.S.Sync(s.Context()); err == nil || strings.Count(err.Error(), "no such row") != 1 {
			s.Errorf("Sync reported %v", err)
		}
		s.Fails(through(s.at(1), M(s.S), func(*ops.KernelContext) error { panic("oops") }), troupe.ErrInternal, "Probe", "oops")
		s.Fails(ops.MatMul(s.at(1), M(s.S), Vec(s.S, 1, 2, 3)), troupe.ErrInvalidArgument, "[2 2]", "[3]")
		s.Fails(ops.Neg(s.at(2), v.Handle()), troupe.ErrInvalidArgument, "read the variable")
		s.Fails(Through(s.at(1), M(s.S), nil), troupe.ErrInvalidArgument, "ops.Register")
		s.multiplies(cpu(1))
	})
}

var bigAttribute, _ = tensor.Zeros(tensor.Uint8, 4<<20)

var describeOp, _ = ops.Register(ops.Def{
	Name: "Describe", Outputs: 2, Stateful: true,
	Attrs: ops.NewAttrs("a", 0, "b", int64(0), "c", uint64(0), "d", 0.0, "e", false, "f", "", "g", []int(nil), "h", tensor.Bool, "i", tensor.Scalar(false)),
	Shape: func(c *ops.ShapeContext) error {
		c.SetOutput(0, ops.Spec{DType: tensor.Uint8, Shape: tensor.Shape{tensor.Unknown}})
		c.SetOutput(1, ops.SpecOf(ops.Attr[*tensor.Tensor](c.Attrs(), "i")))
		return nil
	},
	Kernel: func(k *ops.KernelContext) error {
		k.SetOutput(0, tensor.Vector([]byte(k.Attrs().String())))
		k.SetOutput(1, ops.Attr[*tensor.Tensor](k.Attrs(), "i"))
		return nil
	},
})

func TestEveryKindOfAttributeTravels(t *testing.T) {
	s := newSite(t)
	attrs := ops.NewAttrs("a", -7, "b", int64(math.MinInt64), "c", uint64(math.MaxUint64), "d", math.Inf(-1), "e", true,
		"f", "é\x00\n", "g", []int{3, -1}, "h", tensor.Float16, "i", tensor.Scalar(int8(-4)))
	outputs := ops.Apply(s.at(1), describeOp, attrs)
	got, err := outputs[0].Value(s.Context())
	s.OK(err)
	if text := string(got.AppendBytes(nil)); text != attrs.String() {
		t.Errorf("the worker saw %s, not %s", text, attrs)
	}
	s.Reads(outputs[1], "int8 -4")
	s.Fails(ops.Apply(s.at(1), describeOp, ops.NewAttrs("i", bigAttribute))[0], troupe.ErrResourceExhausted, "limit on a remote device")
	s.multiplies(cpu(1))
}

func TestAParallelDeviceOverTwoWorkers(t *testing.T) {
	bothModes(t, func(s *site) {
		p := s.across()
		v := variable(p, 20)
		s.each(v.Read(p), 20, 20)
		v.AssignAdd(p, Nums(p, 3, -2))
		s.each(v.Read(p), 23, 18)
		s.OK(v.Destroy(p).Wait(s.Context()))
		s.Fails(v.Read(p), troupe.ErrNotFound)
		for range testenv.Size(100, 10) {
			x := Nums(p, 3, -2)
			parts := ops.Unpack(p, ops.Mul(p, x, x), 2)
			s.On(parts[1], cpu(2))
			s.Reads(parts[0], "float32 9")
			s.Reads(parts[1], "float32 4")
		}
		for op, want := range map[collectives.Op]float32{collectives.Sum: 3, collectives.Mean: 1.5, collectives.Min: 1, collectives.Max: 2} {
			s.each(ops.AllReduce(p, Nums(p, 1, 2), op), want, want)
		}
	})
}

func TestAnUpdateLandsOnBothWorkersOrOnNeither(t *testing.T) {
	s := newSite(t)
	p := s.across()
	v := ops.NewVariable(p, tensor.Float32, 2)
	v.Assign(p, Vec(p, 1, 2))
	for range testenv.Size(50, 10) {
		s.Fails(v.AssignAdd(p, ops.Pack(p, Vec(p, 1, 1), Vec(p, 1, 1, 1))), troupe.ErrInvalidArgument, cpu(2))
		s.Reads(v.Read(p), "float32[2] [1 2]")
	}
	counter := variable(p, 0)
	s.OK(counter.Read(p).Wait(s.Context()))
	clustertest.All(t, 4, func(int) error {
		own := s.Stream(s.Context())
		for range 50 {
			counter.AssignAdd(own, Num(own, 1))
		}
		return own.Sync(s.Context())
	})
	s.each(counter.Read(p), 200, 200)
}

func TestRoundsAmongAnyMixOfDevices(t *testing.T) {
	s := newSite(t)
	mixed := s.S.On(s.Parallel("CPU:0", cpu(1), device("localhost", 1, 1), "CPU:1", "CPU:2", cpu(2)))
	s.each(ops.AllReduce(mixed, Nums(mixed, 1e8, 1, -1e8, 1, 2, 3), collectives.Sum), 5, 5, 5, 5, 5, 5)

	left, right := s.Parallel(cpu(1), "CPU:0"), s.Parallel(cpu(2), "CPU:1")
	nested := s.S.On(s.Parallel(left, right))
	x := ops.Pack(nested, Nums(s.S.On(left), 1, 2), Nums(s.S.On(right), 10, 20))
	for level, want := range map[int]string{0: "[11 22 11 22]", 1: "[3 3 30 30]"} {
		s.Reads(ops.Join(nested, ops.Reshape(nested, ops.AllReduce(nested, x, collectives.Sum, ops.Level(level)), 1), 0), "float32[4] "+want)
	}
}

func TestAFailedRoundSparesTheNext(t *testing.T) {
	s := newSite(t)
	for _, p := range []*scheduler.Stream{s.across(), s.S.On(s.Parallel("CPU:0", cpu(2)))} {
		s.Fails(ops.AllReduce(p, ops.Pack(p, Vec(p, 1, 2), Vec(p, 1, 2, 3)), collectives.Sum), collectives.ErrMismatch, "[2]", "[3]")
		for culprit := range 2 {
			x := through(p, Nums(p, 1, 2), func(k *ops.KernelContext) error {
				if k.Replica() == culprit {
					return fmt.Errorf("%w: out of ink", troupe.ErrFailedPrecondition)
				}
				return Await(k, nil)
			})
			for range testenv.Size(1500, 100) {
				x = ops.AllReduce(p, x, collectives.Sum)
			}
			s.Fails(x, troupe.ErrFailedPrecondition, "out of ink", fmt.Sprint("replica ", culprit))
			s.each(ops.AllReduce(p, Nums(p, 1, 2), collectives.Sum), 3, 3)
		}
	}
}

func TestStreamsShareARemoteParallelDevice(t *testing.T) {
	s := newSite(t)
	par := s.Parallel(cpu(1), "CPU:0", cpu(2))
	clustertest.All(t, 8, func(k int) error {
		p := s.Stream(s.Context()).On(par)
		for range testenv.Size(25, 5) {
			s.Reads(ops.AllReduce(p, Nums(p, float32(k), float32(2*k), 1), collectives.Sum), fmt.Sprint("float32 ", 3*k+1))
		}
		return p.Sync(s.Context())
	})
}

func TestACancelReachesEveryWorker(t *testing.T) {
	s := newSite(t)
	par := s.Parallel(s.Parallel(cpu(1), "CPU:0"), cpu(2))
	ctx, cancel := context.WithCancelCause(s.Context())
	g, p := newGate(), s.Stream(ctx).On(par)
	held := through(p, Num(p, 1), g.hold)
	sum := ops.AllReduce(p, held, collectives.Sum)
	for range 3 {
		<-g.entered
	}
	cancel(errors.New("the user left"))
	s.Fails(held, context.Canceled, "the user left")
	s.Fails(sum, context.Canceled, "the user left")
	for range 3 {
		<-g.cancelled
	}
	s.Fails(through(p, Num(s.S, 1), g.hold), context.Canceled)
	s.Reads(ops.AllReduce(s.S.On(par), Num(s.S, 1), collectives.Sum), "float32 3")
	if len(g.entered) > 0 {
		t.Error("an op ran on a stream that had been cancelled")
	}
}

func TestADeadlineNamesTheWorkersThatWereWaitedFor(t *testing.T) {
	s := newSite(t)
	par := s.Parallel(cpu(1), cpu(2))
	g := s.block(cpu(2))
	ctx, cancel := context.WithTimeout(s.Context(), 200*time.Millisecond)
	defer cancel()
	s.Fails(ops.AllReduce(s.Stream(ctx).On(par), Num(s.S, 100), collectives.Sum), context.DeadlineExceeded, "still waiting for", cpu(2))
	close(g.open)
	s.Reads(ops.AllReduce(s.S.On(par), Num(s.S, 1), collectives.Sum), "float32 2")
}

func TestOpsReturnBeforeRemoteReplicasEnd(t *testing.T) {
	s := newSite(t)
	first, second := s.across(), s.S.On(s.Parallel(device("localhost", 1, 1), device("localhost", 2, 1)))
	g := newGate()
	abandoned := through(first, Nums(first, 1, 2), g.hold)
	s.each(ops.Neg(second, Nums(second, 3, 4)), -3, -4)
	close(g.open)
	s.each(ops.Neg(first, Nums(first, 5, 6)), -5, -6)
	s.each(abandoned, 1, 2)
}

func TestNamesArePrintedInFullOnlyAcrossTasks(t *testing.T) {
	s := newSite(t)
	for want, members := range map[string][]string{
		"{CPU:0: float32 3, CPU:1: float32 3}":                   {cpu(1), device("localhost", 1, 1)},
		"{" + cpu(0) + ": float32 3, " + cpu(2) + ": float32 3}": {"CPU:0", cpu(2)},
	} {
		x := ops.Copy(s.S, Num(s.S, 3), s.Parallel(members...))
		if s.Reads(x, "float32 3"); x.String() != want {
			t.Errorf("got %v, want %s", x, want)
		}
	}
}

func TestGradientsAcrossWorkers(t *testing.T) {
	s := newSite(t)
	p := s.across()
	w, x := Nums(p, 1, 2), ops.Copy(s.S, Num(s.S, 5), cpu(1))
	tape := autodiff.NewTape(p)
	tape.Watch(w, x)
	gradients := tape.Gradient(ops.Mul(tape, w, x), w, x)
	s.each(gradients[0], 5, 5)
	s.Reads(gradients[1], "float32 3")
}

func TestALargeCopyHoldsUpNothingElse(t *testing.T) {
	testenv.Slow(t)
	for plaintext, size := range map[bool]int{false: testenv.Size(100, 24) * mebibyte, true: mebibyte} {
		s := newSite(t, func(s *site) { s.config.Plaintext, s.config.Transport = plaintext, cluster.TransportTCP })
		data := make([]uint64, size/8)
		for i := 0; i < len(data); i += 61 {
			data[i] = uint64(i) * 0x9e3779b97f4a7c15
		}
		large, err := tensor.Wrap(data, len(data))
		s.OK(err)
		p, own := s.across(), s.Stream(s.Context())
		done := make(chan struct{})
		go func() {
			defer close(done)
			back, err := ops.Copy(own, ops.Copy(own, ops.Const(own, large), cpu(1)), cpu(2)).Value(s.Context())
			if err != nil || !tensor.Equal(back, large) {
				t.Errorf("the copy came back changed, or with the error %v", err)
			}
		}()
		rounds := 0
		for copying := true; copying; rounds++ {
			s.Reads(ops.AllReduce(p, Nums(p, 1, 2), collectives.Sum), "float32 3")
			select {
			case <-done:
				copying = false
			default:
			}
		}
		if size > mebibyte && rounds < 3 {
			t.Errorf("only %d rounds ran during the copies", rounds)
		}
	}
}

func TestAWrongSecretIsRefused(t *testing.T) {
	s := newSite(t)
	_, err := cluster.Connect(s.Context(), clustertest.Engine(t), s.description(), cluster.ClientConfig{Secret: "not the workers' secret"})
	s.Is(err, troupe.ErrInvalidArgument, "wrong secret")
	s.multiplies(cpu(1))
	for _, config := range []any{s.config, cluster.WorkerConfig{Secret: s.config.Secret}} {
		if printed := fmt.Sprintf("%v %+v %#v %s", config, config, config, config); strings.Contains(printed, s.config.Secret) {
			t.Errorf("printing shows the secret: %s", printed)
		}
	}
}
