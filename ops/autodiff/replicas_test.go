package autodiff_test

import (
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

func allSum(d dispatcher, x handle, level ...ops.ReplicaOption) handle {
	return ops.AllReduce(d, x, collectives.Sum, level...)
}

func TestAnOrdinarySourceGetsTheSumOverReplicas(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		for _, d := range []dispatcher{f.S, f.SP} {
			g := gradients(d, binary(ops.Mul), nums(f.SP, 1, 2), num(f.S.On("CPU:2"), 5))
			f.Holds(g[0], "{5, 5}")
			f.Holds(g[1], "3")
			f.On(g[1], "CPU:2")
		}
	})
}

func TestASharedWeightGetsOneDevicesGradient(t *testing.T) {
	f := enginetest.New(t)
	data := nums(f.SP, 0, 1)
	local := func(d dispatcher, w handle) handle { return ops.Mul(d, ops.Add(d, ops.Square(d, w), num(d, 1)), data) }
	reduced := func(d dispatcher, w handle) handle { return allSum(d, local(d, w)) }
	mirrored := ops.NewVariable(f.SP, tensor.Float32)
	mirrored.Assign(f.SP, num(f.S, 1))

	for _, loss := range []func(dispatcher, handle) handle{local, reduced} {
		f.Holds(gradients(f.SP, unary(loss), num(f.S, 1))[0], "2")
		// These are equal by construction, although no tape saw that.
		f.Holds(gradients(f.SP, unary(loss), ops.Neg(f.SP, num(f.S, -1)))[0], "{2, 2}")
		f.Holds(gradients(f.SP, unary(loss), allSum(f.SP, data))[0], "{2, 2}")

		tape := watching(f.SP, mirrored.Handle())
		f.Holds(tape.Gradient(loss(tape, mirrored.Read(tape)), mirrored.Handle())[0], "{0, 2}")
	}

	tape := autodiff.NewTape(f.SP)
	tape.WatchShared(mirrored.Handle())
	w := mirrored.Read(tape)
	decay := ops.Mul(tape, ops.StopGradient(tape, w), ops.Square(tape, w))
	f.Holds(tape.Gradient(ops.Add(tape, reduced(tape, w), decay), mirrored.Handle())[0], "{4, 4}")
}

func TestWhichTargetsCountOnce(t *testing.T) {
	f := enginetest.New(t)
	for _, c := range []struct {
		target func(d dispatcher, x handle) handle
		want   string
	}{
		{func(d dispatcher, x handle) handle { return x }, "{[1], [1]}"},
		{func(d dispatcher, x handle) handle { return allSum(d, x) }, "{[1], [1]}"},
		{func(d dispatcher, x handle) handle { return allSum(d, x, ops.Level(0)) }, "{[1], [1]}"},
		{func(d dispatcher, x handle) handle { return allSum(d, allSum(d, x)) }, "{[2], [2]}"},
		{func(d dispatcher, x handle) handle { return ops.AllReduce(d, x, collectives.Mean) }, "{[0.5], [0.5]}"},
		{func(d dispatcher, x handle) handle { return ops.AllReduce(d, x, collectives.Prod) }, "{[2], [1]}"},
		{func(d dispatcher, x handle) handle { return ops.Mul(d, ops.AllGather(d, x), num(d, 3)) }, "{[3], [3]}"},
		{func(d dispatcher, x handle) handle { return ops.Broadcast(d, x, 1) }, "{[0], [1]}"},
		{func(d dispatcher, x handle) handle { return ops.Copy(d, allSum(d, x), "CPU:2") }, "{[1], [1]}"},
		{func(d dispatcher, x handle) handle { return ops.Unpack(d, allSum(d, x), 2)[1] }, "{[1], [1]}"},
		{func(d dispatcher, x handle) handle { return ops.Mul(d, ops.Sum(d, ops.AllGather(d, x)), nums(d, 1, 2)) }, "{[3], [3]}"},
		{func(d dispatcher, x handle) handle { return ops.Mul(d, allSum(d, x), nums(d, 1, 1)) }, "{[2], [2]}"},
		{func(d dispatcher, x handle) handle {
			return ops.Add(d, allSum(d, x), ops.RandomUniform(d, tensor.Float32, nil, 1))
		}, "{[1], [1]}"},
		{func(d dispatcher, x handle) handle {
			return ops.Add(d, allSum(d, x), ops.RandomUniform(d, tensor.Float32, nil, 1, ops.PerReplica))
		}, "{[2], [2]}"},
	} {
		f.Holds(gradients(f.SP, unary(c.target), ops.Pack(f.SP, vec(f.S, 1), vec(f.S, 2)))[0], c.want)
	}
}

func TestAProductAcrossReplicasSurvivesAZero(t *testing.T) {
	f := enginetest.New(t)
	product := func(d dispatcher, x handle) handle { return ops.AllReduce(d, x, collectives.Prod) }
	f.Holds(gradients(f.SP, unary(product), nums(f.SP, 0, 9))[0], "{9, 0}")
}

func TestLevelsCountApart(t *testing.T) {
	f := enginetest.New(t)
	mesh := f.S.On(f.Parallel(f.P, f.Parallel("CPU:2", "CPU:3")))
	for _, total := range []func(d dispatcher, x handle) handle{
		func(d dispatcher, x handle) handle { return ops.Split(d, x, 0, ops.Level(1)) },
		func(d dispatcher, x handle) handle { return allSum(d, ops.Split(d, x, 0, ops.Level(1)), ops.Level(1)) },
		func(d dispatcher, x handle) handle { return allSum(d, ops.Split(d, x, 0), ops.Level(0)) },
		func(d dispatcher, x handle) handle {
			return allSum(d, allSum(d, ops.Split(d, x, 0), ops.Level(0)), ops.Level(1))
		},
		func(d dispatcher, x handle) handle {
			return allSum(d, ops.Split(d, ops.Split(d, x, 0, ops.Level(0)), 0, ops.Level(1)), ops.Level(1))
		},
	} {
		f.Holds(gradients(mesh, unary(total), vec(f.S, 1, 2, 3, 4))[0], "[1 1 1 1]")
	}
}

func TestANetworkSplitByColumnsAndRowsHasOneDevicesGradients(t *testing.T) {
	f := enginetest.New(t)
	network := func(d dispatcher, in []handle) handle {
		hidden := ops.Tanh(d, ops.MatMul(d, in[0], in[1]))
		return ops.Mean(d, ops.Square(d, allSum(d, ops.MatMul(d, hidden, in[2]))))
	}
	whole := constants(f.S, wave(1, 3, 5), wave(2, 5, 8), wave(3, 8, 2))
	want := gradients(f.S, network, whole...)
	for _, members := range [][]string{{"CPU:0"}, {"CPU:0", "CPU:1"}, {"CPU:0", "CPU:1", "CPU:2", "CPU:3"}} {
		s := f.S.On(f.Parallel(members...))
		got := gradients(s, network, whole[0], ops.Split(s, whole[1], 1), ops.Split(s, whole[2], 0))
		for i, g := range []handle{got[0], ops.Join(s, got[1], 1), ops.Join(s, got[2], 0)} {
			near(f, g, 1e-12, floats(f, want[i])...)
		}
	}
}

func TestReplicasStayEqualThroughTraining(t *testing.T) {
	f := enginetest.New(t)
	s := f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2", "CPU:3"))
	w, truth := ops.NewVariable(s, tensor.Float32, 3, 1), ops.Const(s, matrix(1, 1, -2, 3))
	w.Assign(s, ops.ZerosLike(s, truth))
	steps := testenv.Size[uint64](1000, 125)
	for step := range steps {
		x := ops.RandomNormal(s, tensor.Float32, tensor.Shape{2, 3}, step, ops.PerReplica)
		tape := autodiff.NewTape(s)
		tape.WatchShared(w.Handle())
		loss := ops.Square(tape, ops.MatMul(tape, x, ops.Sub(tape, w.Read(tape), truth)))
		// A parallel tensor has a value only if its components have the same bits.
		_, err := w.AssignSub(s, ops.Mul(s, tape.Gradient(loss, w.Handle())[0], num(s, 1/float32(steps)))).Value(t.Context())
		f.OK(err)
	}
	near(f, ops.Copy(s, w.Read(s), "CPU:0"), 1e-4, 1, -2, 3)
}
