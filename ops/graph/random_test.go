package graph_test

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

var (
	firstSeed = flag.Uint64("graph.seed", 0, "the seed of the first random program")
	programs  = flag.Uint64("graph.programs", testenv.Size[uint64](120, 30), "how many random programs to try; one in thirty is large")
)

// A recipe is a random program on a matrix, a row, a column and a scalar.
type recipe struct {
	seed          uint64
	rows, columns int
	steps         int
	dtype         tensor.DType
	// onCPUs allows nodes that name a CPU.
	onCPUs, differentiated bool
}

func pick[T any](r *rand.Rand, list ...T) T { return list[r.IntN(len(list))] }

// body makes the same choices on any dispatcher, for it never looks at a value.
func (p recipe) body(d ops.Dispatcher, in handles) handles {
	r := rand.New(rand.NewPCG(p.seed, 1))
	values := slices.Clone(in) // each broadcasts to the matrix
	recent := func() ops.Handle { return values[len(values)-1-min(r.IntN(len(values)), r.IntN(3))] }
	some := func() ops.Handle { return pick(r, values...) }
	for range p.steps {
		d, x := d, recent()
		if p.onCPUs && r.IntN(8) == 0 {
			d = ops.On(d, pick(r, "CPU:1", "CPU:2"))
		}
		whole := func() ops.Handle { return ops.Add(d, x, in[0]) }
		switch r.IntN(22) {
		case 0, 1, 2, 3, 4:
			x = pick(r, ops.Neg, ops.Abs, ops.Sign, ops.Square, ops.Exp, ops.Log, ops.Log1p, ops.Sqrt, ops.Rsqrt, ops.Floor, ops.Sin, ops.Cos,
				ops.Erf, ops.ReLU, ops.Tanh, ops.Sigmoid, ops.GELU, ops.Identity, ops.ZerosLike, ops.OnesLike, ops.StopGradient)(d, x)
		case 5, 6, 7, 8, 9:
			x = pick(r, ops.Add, ops.Sub, ops.Mul, ops.Div, ops.DivNoNaN, ops.Pow, ops.Minimum, ops.Maximum)(d, x, some())
		case 10:
			x = ops.Select(d, pick(r, ops.Less, ops.Equal, ops.GreaterEqual)(d, x, some()), x, ops.AddN(d, some(), ops.MulAdd(d, x, some(), some()), some()))
		case 11:
			x = ops.Mul(d, x, ops.CastLike(d, ops.Exp(d, ops.Fill(d, num(d, float32(r.IntN(2))), p.columns)), x))
		case 12:
			x = ops.Cast(d, ops.Cast(d, x, pick(r, tensor.Float16, tensor.Float64, tensor.Int32, p.dtype)), p.dtype)
		case 13:
			x = ops.BiasAdd(d, whole(), in[1])
		case 14:
			x = pick(r, ops.Sum, ops.Mean)(d, whole(), r.IntN(2), ops.KeepDims)
		case 15:
			x = ops.ReshapeDynamic(d, ops.Reshape(d, x, -1), ops.ShapeOf(d, x))
		case 16:
			x = ops.MatMul(d, ops.Sum(d, whole(), 1, ops.KeepDims), ops.Reshape(d, in[1], 1, -1))
		case 17, 18:
			op := pick(r, collectives.Sum, collectives.Sum, collectives.Max, collectives.Mean)
			x = ops.Sub(d, ops.AllReduce(d, x, op), ops.AllReduce(d, some(), op))
		case 19:
			x = pick(r, ops.Broadcast(d, x, 0), ops.AllGather(d, ops.Split(d, whole(), 0)))
		case 20:
			x = ops.Add(d, x, ops.Cast(d, pick(r, ops.ReplicaIndex(d), ops.Size(d, x), ops.RandomUniform(d, p.dtype, nil, 1, ops.PerReplica)), p.dtype))
		case 21:
			x = ops.Add(d, ops.After(d, ops.Tanh(d, x), some()), ops.Tanh(d, x))
		}
		values = append(values, x)
	}
	return handles{some(), some(), recent(), ops.Add(d, recent(), in[0])}
}

func (p recipe) shapes() [][]int { return [][]int{{p.rows, p.columns}, {p.columns}, {p.rows, 1}, {}} }

func (p recipe) draw(r *rand.Rand, d ops.Dispatcher, shape []int) ops.Handle {
	values := make([]float64, must(tensor.Shape(shape).Elements()))
	for i := range values {
		if values[i] = r.NormFloat64(); r.IntN(50) == 0 {
			values[i] = pick(r, 0, math.Copysign(0, -1), math.Inf(1), math.NaN(), 1e-40)
		}
	}
	return ops.Cast(d, ops.Reshape(d, ops.Const(d, tensor.Vector(values)), shape...), p.dtype)
}

// bits returns what each replica holds.
func bits(f *fixture, h ops.Handle, replicas int) (all []byte) {
	components := handles{h}
	if h.Device() != f.Engine.Devices()[0] && replicas > 1 {
		components = ops.Unpack(f.S, h, replicas)
	}
	for _, c := range components {
		t, err := c.Value(f.Context())
		f.OK(err)
		all = t.AppendBytes(fmt.Appendf(all, "%v on %s", ops.SpecOf(t), c.Device()))
	}
	return all
}

func TestRandomProgramsGiveTheSameBitsHoweverTheyRun(t *testing.T) {
	testenv.Slow(t)
	f := enginetest.New(t)
	three := f.Parallel("CPU:0", "CPU:1", "CPU:2")
	for seed := *firstSeed; seed < *firstSeed+*programs; seed++ {
		r := rand.New(rand.NewPCG(seed, 0))
		p := recipe{seed: seed, rows: 1 + r.IntN(7), columns: 1 + r.IntN(40), steps: 1 + r.IntN(30), differentiated: r.IntN(3) == 0}
		p.dtype = pick(r, tensor.Float32, tensor.Float32, tensor.Float64, tensor.BFloat16)
		replicas := 1 + r.IntN(3)
		if seed%30 == 29 { // large enough to be fused
			p.columns = pick(r, 1, 33, 517, 20011)
			p.rows, p.steps, p.dtype, replicas = 140_000/p.columns+1, 8, tensor.Float32, min(replicas, 2)
		}
		device := []string{"CPU:3", f.P, three}[replicas-1]
		s := f.S.On(device)
		// A tape on a stream adds up a gradient device by device, in another order.
		if p.onCPUs = replicas == 1 && !p.differentiated; !p.differentiated && r.IntN(4) == 0 {
			s = f.S // each node follows its inputs
		}
		t.Run(fmt.Sprint("graph.seed=", seed), func(t *testing.T) {
			own := *f
			own.TB = t
			p.compare(&own, r, s, device, replicas)
		})
	}
}

func (p recipe) compare(f *fixture, r *rand.Rand, s *scheduler.Stream, device string, replicas int) {
	var args handles
	var params []ops.Spec
	for _, shape := range p.shapes() {
		arg := p.draw(r, f.S, shape)
		if p.differentiated && (replicas == 1 || r.IntN(2) == 0) {
			// The source goes to the device, for the sum that brings a gradient off it rounds in its own way.
			if len(args) == 0 || r.IntN(2) == 0 {
				arg = ops.Identity(s, arg)
			}
		} else if replicas > 1 && (len(args) == 0 || r.IntN(2) == 0) {
			components := handles{arg}
			for len(components) < replicas {
				components = append(components, p.draw(r, f.S, shape))
			}
			arg = ops.Pack(f.S.On(device), components...)
		}
		spec := ops.Spec{DType: p.dtype, Shape: slices.Clone(shape)}
		if vague := r.IntN(6); vague == 0 {
			spec.Shape, spec.UnknownRank = nil, true
		} else if vague == 1 && len(shape) > 0 {
			spec.Shape[0] = unknown
		}
		args, params = append(args, arg), append(params, spec)
	}
	b := p.body
	if p.differentiated {
		declared := r.IntN(2 * len(args)) // half the time, one argument is said to be shared, whatever it is
		b = func(d ops.Dispatcher, in handles) handles {
			tape := autodiff.NewTape(d)
			tape.Watch(in[0])
			if declared < len(in) {
				tape.WatchShared(in[declared])
			}
			return tape.Gradient(p.body(tape, in)[3], in[0])
		}
	}

	compiled := trace(f, params, b)
	ways := map[string]*graph.Function{
		"traced":           trace(f, params, b, graph.Without(graph.AllPasses)),
		"optimised":        compiled,
		"run again":        compiled,
		"with some passes": must(graph.ParseFunction(must(compiled.MarshalText()), graph.Without(graph.Passes(r.Uint32())))),
	}
	if p.differentiated {
		ways["inside another"] = trace(f, params, func(d ops.Dispatcher, in handles) handles { return compiled.Call(d, in...) })
	}
	want := b(s, args)
	for way, fn := range ways {
		for i, got := range fn.Call(s, args...) {
			if !bytes.Equal(bits(f, got, replicas), bits(f, want[i], replicas)) {
				f.Fatalf("%s, result %d is\n%v on %s, but op by op it is\n%v on %s\n%s", way, i, got, got.Device(), want[i], want[i].Device(), must(fn.MarshalText()))
			}
		}
	}
}
