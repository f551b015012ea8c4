package optim_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/ops/optim"
	"github.com/troupe-engine/troupe/tensor"
)

// The problem is to fit w·x + b to y, by least squares.
var (
	xs = []float32{1, 2, -3, 0.5, 2, 2, 0, -1}
	ys = []float32{4, -2, 7, 1}
)

// A fit has a vector and a scalar, which cannot be sharded.
type fit struct{ w, b ops.Variable }

func newFit(d ops.Dispatcher) (fit, checkpoint.Variables) {
	p := nn.NewParams(d, 1)
	m := fit{p.New("w", nn.Constant(0.5), 2), p.New("b", nn.Constant(0.5))}
	return m, p.Variables()
}

func (m fit) losses(d ops.Dispatcher) ops.Handle {
	x, y := ops.Split(d, enginetest.Floats(d, xs, 4, 2), 0), ops.Split(d, enginetest.Floats(d, ys, 4), 0)
	return ops.Square(d, ops.Sub(d, ops.Add(d, ops.Sum(d, ops.Mul(d, x, m.w.Read(d)), 1), m.b.Read(d)), y))
}

// byHand follows the textbook in float64. Its parameters are w and then b.
type byHand struct {
	p, first, second [3]float64
	steps            float64
}

func (h *byHand) step(c optim.Config, rate float64) (loss float64) {
	var g [3]float64
	for i, y := range ys {
		x := [3]float64{float64(xs[2*i]), float64(xs[2*i+1]), 1}
		miss := h.p[0]*x[0] + h.p[1]*x[1] + h.p[2] - float64(y)
		loss += miss * miss / 4
		for j := range g {
			g[j] += 2 * miss * x[j] / 4
		}
	}
	norm := math.Sqrt(g[0]*g[0] + g[1]*g[1] + g[2]*g[2])
	h.steps++
	for j, g := range g {
		if c.Clip > 0 && norm > c.Clip {
			g *= c.Clip / norm
		}
		decaying := h.p[j]
		if c.Decays != nil && j == 2 {
			decaying = 0
		}
		switch r := c.Rule.(type) {
		case optim.SGD:
			h.first[j] = r.Momentum*h.first[j] + g + r.Decay*decaying
			h.p[j] -= rate * h.first[j]
		case optim.AdamW:
			if r.Epsilon == 0 {
				r.Betas, r.Epsilon = [2]float64{0.9, 0.999}, 1e-8
			}
			h.first[j] = r.Betas[0]*h.first[j] + (1-r.Betas[0])*g
			h.second[j] = r.Betas[1]*h.second[j] + (1-r.Betas[1])*g*g
			mean, square := h.first[j]/(1-math.Pow(r.Betas[0], h.steps)), h.second[j]/(1-math.Pow(r.Betas[1], h.steps))
			h.p[j] -= rate * (mean/(math.Sqrt(square)+r.Epsilon) + r.Decay*decaying)
		}
	}
	return loss
}

func compiled(opt *optim.Optimizer, losses func(ops.Dispatcher) ops.Handle) *graph.Function {
	return must(graph.Trace("step", nil, func(d ops.Dispatcher, _ []ops.Handle) []ops.Handle {
		return []ops.Handle{opt.Step(d, losses)}
	}))
}

func TestRulesFollowTheTextbook(t *testing.T) {
	testenv.Slow(t)
	notB := func(name string, shape tensor.Shape) bool { return name == "w" && len(shape) == 1 }
	for name, c := range map[string]optim.Config{
		"SGD":           {Rule: optim.SGD{}},
		"SGD, in full":  {Rule: optim.SGD{Momentum: 0.8, Decay: 0.3}, Clip: 9, Decays: notB},
		"Adam":          {Rule: optim.AdamW{}},
		"AdamW":         {Rule: optim.AdamW{Betas: [2]float64{0.5, 0.7}, Epsilon: 0.1, Decay: 0.3}, Clip: 9, Decays: notB},
		"AdamW, no lag": {Rule: optim.AdamW{Betas: [2]float64{0, 0.7}, Epsilon: 0.1, Decay: 0.3}},
	} {
		t.Run(name, func(t *testing.T) {
			f := enginetest.New(t)
			c.Rate = optim.Linear(0.1, 0.02, 4)
			three := f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2"))
			var bits []string
			for i, s := range []ops.Dispatcher{f.S, three, three, three, three} {
				c.Shard = i > 2
				m, params := newFit(s)
				opt := must(optim.New(t.Context(), f.S, params, c))
				step := func() ops.Handle { return opt.Step(f.S, m.losses) }
				if fn := compiled(opt, m.losses); i%2 == 0 {
					step = func() ops.Handle { return fn.Call(s)[0] }
				}
				want := byHand{p: [3]float64{0.5, 0.5, 0.5}}
				for _, rate := range []float64{0.1, 0.08, 0.06, 0.04, 0.02, 0.02} {
					f.Near("the loss", step(), want.step(c, rate))
				}
				f.Near("w", m.w.Read(s), want.p[:2]...)
				f.Near("b", m.b.Read(s), want.p[2])
				if bits = append(bits, fmt.Sprint(f.Float64s(m.w.Read(s)))); i > 1 && bits[i] != bits[1] {
					t.Errorf("sharding or compiling has changed the bits: %v", bits)
				}
			}
		})
	}
}

func TestSchedules(t *testing.T) {
	f := enginetest.New(t)
	for name, c := range map[string]struct {
		schedule optim.Schedule
		want     []float64
	}{
		"Constant":  {optim.Constant(3), []float64{3, 3}},
		"Linear":    {optim.Linear(1, 5, 2), []float64{1, 3, 5, 5}},
		"Cosine":    {optim.Cosine(5, 1, 3), []float64{5, 4, 2, 1, 1}},
		"Warmup":    {optim.Warmup(4, optim.Linear(8, 0, 2)), []float64{2, 4, 6, 8, 8, 4, 0, 0}},
		"no Warmup": {optim.Warmup(0, optim.Linear(8, 0, 2)), []float64{8, 4, 0}},
	} {
		for step, want := range c.want {
			f.Near(fmt.Sprint(name, " at ", step), c.schedule(f.S, ops.Scalar(f.S, float64(step))), want)
		}
	}
}

// The norm for clipping must count a mirrored gradient once, and every piece of a sharded one.
func TestParallelLayersLearnAsPlainOnesDo(t *testing.T) {
	testenv.Slow(t)
	f := enginetest.New(t)
	type network = func(ops.Dispatcher, ops.Handle) ops.Handle
	plain := func(p *nn.Params) network {
		up, down := nn.NewLinear(p.In("up"), 2, 5), nn.NewLinear(p.In("down"), 5, 3)
		return func(d ops.Dispatcher, x ops.Handle) ops.Handle { return down.Apply(d, ops.Tanh(d, up.Apply(d, x))) }
	}
	paired := func(p *nn.Params) network {
		up, down := nn.NewColumnParallel(p.In("up"), 2, 5), nn.NewRowParallel(p.In("down"), 5, 3)
		return func(d ops.Dispatcher, x ops.Handle) ops.Handle { return down.Apply(d, up.Apply(d, x).Map(d, ops.Tanh)) }
	}
	rowAlone := func(p *nn.Params) network {
		up, down := nn.NewLinear(p.In("up"), 2, 5), nn.NewRowParallel(p.In("down"), 5, 3)
		return func(d ops.Dispatcher, x ops.Handle) ops.Handle {
			return down.Apply(d, nn.Split(d, ops.Tanh(d, up.Apply(d, x))))
		}
	}
	x, labels := enginetest.Floats(f.S, xs, 4, 2), ops.Const(f.S, tensor.Vector([]int32{0, 2, 1, 2}))
	train := func(s ops.Dispatcher, build func(*nn.Params) network, compile bool) ops.Handle {
		p := nn.NewParams(s, 1)
		norm, apply := nn.NewRMSNorm(p.In("norm"), 2), build(p)
		opt := must(optim.New(t.Context(), s, p.Variables(), optim.Config{Rule: optim.SGD{Momentum: 0.5}, Rate: optim.Constant(1), Clip: 0.2, Shard: true}))
		losses := func(d ops.Dispatcher) ops.Handle {
			return ops.SoftmaxCrossEntropy(d, apply(d, norm.Apply(d, x)), labels)
		}
		fn := compiled(opt, losses)
		var all []ops.Handle
		for range 4 {
			if compile {
				all = append(all, ops.Reshape(s, fn.Call(s)[0], 1))
			} else {
				all = append(all, ops.Reshape(s, opt.Step(s, losses), 1))
			}
		}
		return ops.Concat(s, 0, append(all, norm.Weight.Read(s), p.Variables()["down.bias"].Read(s))...)
	}
	want := f.Float64s(train(f.S, plain, false))
	three := f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2"))
	f.Near("every replica with the whole batch", train(three, plain, false), want...)
	f.Near("op by op", train(three, paired, false), want...)
	f.Near("compiled", train(three, paired, true), want...)
	f.Near("a row-parallel layer alone", train(three, rowAlone, true), want...)
}

func TestARunResumesOnAnotherNumberOfReplicas(t *testing.T) {
	f := enginetest.New(t)
	c := optim.Config{Rule: optim.AdamW{}, Rate: optim.Linear(0.3, 0, 3)}
	want := byHand{p: [3]float64{0.5, 0.5, 0.5}}
	var saved *checkpoint.Checkpoint
	for i, s := range []ops.Dispatcher{f.SP, f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2")), f.SP, f.S} {
		c.Shard = i < 2
		m, params := newFit(s)
		opt := must(optim.New(t.Context(), s, params, c))
		if saved != nil {
			f.OK(opt.Variables().Restore(t.Context(), s, saved))
		} else {
			f.Holds(ops.Cast(s, ops.Size(s, opt.Variables()["optim.w.mean"].Read(s)), tensor.Int32), "{1, 1}")
		}
		f.Near("the loss", opt.Step(s, m.losses), want.step(c, 0.1*float64(3-i)))
		saved = must(opt.Variables().Capture(t.Context(), s, i))
	}
}
