package accuracy

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

var (
	seed   = flag.Uint64("accuracy.seed", 1, "the seed of the values that are drawn at random")
	effort = flag.Int("accuracy.effort", 1, "how many times as many values to draw")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func allCases() []opCase {
	return slices.Concat(elementwiseCases, castCases(), reductionCases, movingCases, sequenceCases)
}

// takeNoFloats lists the ops that there is nothing to sweep with. Package
// conformance checks their results.
var takeNoFloats = []string{
	"And", "Or", "Not", "Any", "All", "Assert", "OneHot", "ReplicaIndex", "ReplicaCount", "ReplicaRows", "Const",
	"troupe.Range", // whose length would be that of a sweep's values
	"CreateVariable", "DestroyVariable", "PackVariables",
	"RandomUniform", "RandomNormal", "troupe.RandomUniformAt", "troupe.RandomNormalAt",
	"troupe.Checksum", // which sees only bytes
	"troupe.Quantize", // which refuses most of a sweep, and is there to lose accuracy
	// These promise no bound for each number, since whole rows cancel in them.
	"troupe.RMSNorm", "troupe.LayerNorm", "troupe.NormGrad", "troupe.Rotary", "troupe.Attention", "troupe.AttentionGrad", "troupe.Sample",
}

func TestEveryOpHasACase(t *testing.T) {
	cases := allCases()
	for _, name := range ops.Names() {
		if slices.ContainsFunc(cases, func(c opCase) bool { return c.op == name }) == slices.Contains(takeNoFloats, name) {
			t.Errorf("op %q needs a case in ops/internal/accuracy, or else a place in takeNoFloats", name)
		}
	}
}

// A way is where and how ops run.
type way struct {
	fixture          *enginetest.Fixture
	d                dispatcher
	replicas, traced bool
}

func (w way) String() string { return fmt.Sprintf("on replicas: %v, traced: %v", w.replicas, w.traced) }

func allWays(f *enginetest.Fixture) []way {
	three := f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2"))
	return []way{{f, f.S, false, false}, {f, f.S, false, true}, {f, three, true, false}, {f, three, true, true}}
}

// A body is what a way runs.
type body = func(d dispatcher, args []handle) []handle

// prepare returns f as w runs it, for vectors of the given types.
func (w way) prepare(f body, types ...tensor.DType) body {
	if !w.traced {
		return f
	}
	params := make([]ops.Spec, len(types))
	for i, t := range types {
		params[i] = ops.Spec{DType: t, Shape: tensor.Shape{tensor.Unknown}}
	}
	function, err := graph.Trace("sweep", params, f)
	w.fixture.OK(err)
	return func(d dispatcher, args []handle) []handle { return function.Call(d, args...) }
}

func (w way) put(values []float64, t tensor.DType) handle {
	return ops.Cast(w.fixture.S, ops.Const(w.fixture.S, tensor.Vector(values)), t)
}

// get fails unless all replicas have the same values.
func (w way) get(h handle) []float64 {
	w.fixture.Helper()
	t, err := ops.Cast(w.fixture.S, h, tensor.Float64).Value(w.fixture.Context())
	w.fixture.OK(err)
	values, err := tensor.Values[float64](t)
	w.fixture.OK(err)
	return values
}

// differentiated returns a body that takes f's inputs and then the upstream
// gradient, and gives f's result and then the gradient of each input.
func differentiated(f autodiff.Func) body {
	return func(d dispatcher, args []handle) []handle {
		x, upstream := args[:len(args)-1], args[len(args)-1]
		tape := autodiff.NewTape(d)
		tape.Watch(x...)
		y := ops.Reshape(tape, f(tape, x), -1)
		gradients := tape.Gradient(ops.Mul(tape, ops.CastLike(tape, y, upstream), upstream), x...)
		for i, g := range gradients {
			if g == (handle{}) {
				gradients[i] = ops.ZerosLike(d, x[i])
			}
		}
		return append([]handle{y}, gradients...)
	}
}

// A witness notes whether an op was issued, so that no case stands in for an op
// that it does not run.
type witness struct {
	next dispatcher
	op   string
	seen bool
	// dtype is the type under test, for a case that cannot take it from a handle.
	dtype tensor.DType
}

func (w *witness) Dispatch(call ops.Call) []handle {
	w.seen = w.seen || call.Op.Name() == w.op
	return w.next.Dispatch(call)
}

// A result is what the engine gave for a sample.
type result struct{ values, gradients []float64 }

func (c opCase) run(w way, f format, samples []sample) (results []result) {
	issue := func(d dispatcher, x []handle) handle {
		seen := &witness{next: d, op: c.op, dtype: f.dtype}
		y := c.issue(seen, x)
		if !seen.seen {
			w.fixture.Fatalf("the case never issued an op named %q", c.op)
		}
		return y
	}
	types := append(slices.Repeat([]tensor.DType{c.inputFormat(f).dtype}, c.inputs), f.dtype)
	call, together := w.prepare(differentiated(issue), types...), len(samples)
	if c.single {
		together = 1
	}
	for batch := range slices.Chunk(samples, together) {
		columns := make([][]float64, len(types))
		for _, s := range batch {
			for i, v := range s.x {
				columns[i] = append(columns[i], v)
			}
		}
		for i := range batch[0].upstream {
			for _, s := range batch {
				columns[c.inputs] = append(columns[c.inputs], s.upstream[i])
			}
		}
		args := make([]handle, len(types))
		for i, column := range columns {
			args[i] = w.put(column, types[i])
		}
		got := make([]result, len(batch))
		for i, h := range call(w.d, args) {
			for j, v := range w.get(h) {
				if r := &got[j%len(got)]; i == 0 {
					r.values = append(r.values, v)
				} else {
					r.gradients = append(r.gradients, v)
				}
			}
		}
		results = append(results, got...)
	}
	return results
}

func (s sample) check(got result, differentiable bool) error {
	if len(got.values) != len(s.values) || len(got.gradients) != len(s.gradients) {
		return fmt.Errorf("got the outputs %v and the gradients %v", got.values, got.gradients)
	}
	for i, want := range s.values {
		v := got.values[i]
		if !want.admits(v) || v == 0 && want.low == 0 && want.high == 0 && math.Signbit(v) != math.Signbit(want.low) && math.Signbit(v) != math.Signbit(want.high) {
			return fmt.Errorf("at %v, output %d is %v, want %v", s.x, i, v, want)
		}
		passedNaN := differentiable && math.IsNaN(v) && slices.ContainsFunc(s.x, math.IsNaN)
		if passedNaN && math.IsNaN(s.upstream[i]) && !slices.ContainsFunc(got.gradients, math.IsNaN) {
			return fmt.Errorf("at %v, output %d and its gradient are NaN, but the inputs get %v", s.x, i, got.gradients)
		}
	}
	for i, want := range s.gradients {
		if !want.admits(got.gradients[i]) {
			return fmt.Errorf("at %v with upstream %v, gradient %d is %v, want %v", s.x, s.upstream, i, got.gradients[i], want)
		}
	}
	return nil
}

func (c opCase) random() *rand.Rand {
	name := fnv.New64()
	name.Write([]byte(c.op))
	return rand.New(rand.NewPCG(*seed, name.Sum64()))
}

func TestEveryOpAndGradientMatchesItsModel(t *testing.T) {
	for _, c := range allCases() {
		t.Run(c.op, func(t *testing.T) {
			t.Parallel()
			fixture, random := enginetest.New(t), c.random()
			op, err := ops.Lookup(c.op)
			fixture.OK(err)
			differentiable, ways := !op.Def().NoGradient, allWays(fixture)
			for i, f := range formats {
				if c.to != f && c.to != (format{}) {
					continue
				}
				if testenv.Quick() && c.to == (format{}) && i != len(c.op)%len(formats) {
					continue // the ops share the formats out
				}
				samples := c.samples(f, random, *effort)
				for _, w := range ways {
					if c.replicas && !w.replicas || c.untraced && w.traced {
						continue
					}
					var wrong []error
					for i, got := range c.run(w, f, samples) {
						if err := samples[i].check(got, differentiable); err != nil {
							wrong = append(wrong, err)
						}
					}
					if len(wrong) > 0 {
						t.Errorf("%v, %v: %d of %d samples are wrong, such as:\n%v\n%v\n%v",
							f.dtype, w, len(wrong), len(samples), wrong[0], wrong[len(wrong)/2], wrong[len(wrong)-1])
						break
					}
				}
			}
		})
	}
}
