package accuracy

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
)

type (
	dispatcher = ops.Dispatcher
	handle     = ops.Handle
)

// An opCase treats a use of an op as a function from a few numbers to a few
// numbers. One set of arguments is a sample, and a run takes many samples at once.
type opCase struct {
	op     string
	inputs int
	// issue gets a vector for each input, with an element for each sample. It
	// returns the first output of all samples, then the second, and so on.
	issue func(d dispatcher, x []handle) handle
	model func(x []exact) []output
	limits
}

// limits says how far an op may be from its model, and where it can run.
type limits struct {
	// ulps is the error of an output, in units in the last place of the type that the
	// op computes in. With 0, the output is the model's, correctly rounded.
	ulps float64
	// tails says that the derivative is rounded to that type before the upstream
	// gradient multiplies it, so that it may underflow or overflow on its own.
	tails bool
	// magnified is a factor by which the rule magnifies an underflow of the output, which
	// may also overflow. rough is one by which it magnifies every rounding.
	magnified, rough float64
	// everyday checks the gradient only on numbers of everyday size. It is for the
	// second derivatives that are formulas of several ops.
	everyday bool

	from, to format // of the inputs and outputs, for a conversion
	single   bool   // a run takes only one sample
	replicas bool   // it needs three replicas
	untraced bool   // a graph refuses its gradient
}

// gradientULPs is the error of every gradient. It includes the sum over replicas.
const gradientULPs = 12

// An output is one number that the model gives.
type output struct {
	value exact
	// size, if set, is the sum of the magnitudes of the terms that value adds up.
	// Errors are measured against it, and if it overflows the op may.
	size exact
	// size32 takes its place in float32.
	size32 exact
	// bounded says that the op does not overflow when only size does.
	bounded bool
	// slopes are the terms of the derivatives. An input with none gets the gradient
	// 0, even if the upstream gradient is a NaN.
	slopes []slope
}

type slope struct {
	input int
	value exact
	// size32, if set, is what errors are measured against in float32.
	size32 exact
}

// is returns an output whose derivative by input i is slopes[i].
func is(value exact, slopes ...exact) output {
	out := output{value: value}
	for i, s := range slopes {
		out = out.by(i, s)
	}
	return out
}

// by adds a term to the derivative by an input.
func (out output) by(input int, term exact) output {
	out.slopes = append(slices.Clip(out.slopes), slope{input: input, value: term})
	return out
}

// sumOf returns the sum of outputs, in which they may cancel.
func sumOf(terms ...output) output {
	sum := output{value: zero.neg(), size: zero}
	for _, term := range terms {
		sum.value, sum.size = sum.value.add(term.value), sum.size.add(term.value.abs())
		sum.slopes = append(sum.slopes, term.slopes...)
	}
	return sum
}

func (out output) times(factor exact) output {
	scaled := output{value: out.value.mul(factor), size: out.size.mul(factor.abs()), bounded: out.bounded}
	for _, s := range out.slopes {
		scaled = scaled.by(s.input, s.value.mul(factor))
	}
	return scaled
}

// A sample is one set of arguments, and what is right for it.
type sample struct {
	x, upstream       []float64
	values, gradients []span
}

// samples returns the samples of c whose outputs have format f.
func (c opCase) samples(f format, random *rand.Rand, effort int) (samples []sample) {
	upstreams := f.upstreams()
	for n, x := range c.arguments(c.inputFormat(f), random, effort) {
		if testenv.Race && n%23 != 0 { // CI also runs the whole sweep without the race detector
			continue
		}
		in := make([]exact, len(x))
		for i, v := range x {
			in[i] = num(v)
		}
		outputs := c.model(in)
		values := make([]span, len(outputs))
		for i, out := range outputs {
			values[i] = c.valueSpan(f, out)
		}
		tries := min(effort+1, len(upstreams))
		if len(x) == 1 {
			tries = len(upstreams)
		}
		for _, first := range random.Perm(len(upstreams))[:tries] {
			upstream := slices.Repeat([]float64{upstreams[first]}, len(outputs))
			for i := 1; i < len(upstream); i++ {
				if random.IntN(2) == 0 {
					upstream[i] = upstreams[random.IntN(len(upstreams))]
				}
			}
			samples = append(samples, sample{x, upstream, values, c.gradientSpans(f, x, outputs, upstream)})
		}
	}
	return samples
}

func (c opCase) inputFormat(f format) format {
	if c.from != (format{}) {
		return c.from
	}
	return f
}

// arguments returns every edge, every pair of them, or a choice of longer lists,
// and then numbers drawn at random.
func (c opCase) arguments(f format, random *rand.Rand, effort int) (lists [][]float64) {
	edges, draws := f.edges(), 20*effort
	switch {
	case c.single:
		draws = 8 * effort
	case c.inputs == 1:
		if c.ulps > 0 {
			edges = append(edges, f.functionEdges()...)
		}
		for _, v := range edges {
			lists = append(lists, []float64{v})
		}
	case c.inputs == 2:
		for _, a := range edges {
			for _, b := range edges {
				lists = append(lists, []float64{a, b})
			}
		}
	default:
		draws *= 2
	}
	for i := range 4 * draws {
		x := make([]float64, c.inputs)
		for j := range x {
			switch kind := i % 4; {
			case kind < 2 || c.inputs <= 2 && !c.single:
				x[j] = f.draw(random, kind%2 == 0)
			case j > 0 && random.IntN(3) == 0: // ties, and sums that cancel
				x[j] = x[random.IntN(j)] * float64(2*random.IntN(2)-1)
			default:
				x[j] = edges[random.IntN(len(edges))]
			}
		}
		lists = append(lists, x)
	}
	return lists
}

func (f format) overflows(v exact) bool { return math.Abs(v.float64()) >= f.greatest() }

func (c opCase) valueSpan(f format, out output) span {
	in, size := f.computedIn(), out.value
	if in == f32 && out.size32.isFinite() {
		size = out.size32
	} else if !out.size.isNaN() {
		size = out.size
	}
	slack := zero
	if size.isFinite() {
		slack = in.ulp(size).mul(num(c.ulps))
	}
	s := f.around(out.value, slack)
	s.overflows = in.overflows(out.size) && !(out.bounded && out.size.isFinite())
	return s
}

func (c opCase) gradientSpans(f format, x []float64, outputs []output, upstream []float64) []span {
	unusual := func(v float64) bool { return v != 0 && !(0x1p-10 < math.Abs(v) && math.Abs(v) < 0x1p11) }
	if c.everyday && (slices.ContainsFunc(x, unusual) || slices.ContainsFunc(upstream, unusual) || slices.Contains(x, 0)) {
		return slices.Repeat([]span{{math.Inf(-1), math.Inf(1), true}}, len(x))
	}
	in := f.computedIn()
	if c.from != (format{}) && c.from != f64 {
		in = f32
	}
	spans, reaching := make([]span, len(x)), zero
	for _, g := range upstream {
		reaching = reaching.add(num(math.Abs(g)))
	}
	for input := range x {
		want, size, slack, terms, overflows := zero, zero, zero, 0, false
		for i, out := range outputs {
			for _, s := range out.slopes {
				if s.input != input {
					continue
				}
				g, measure := num(upstream[i]), s.value
				if in == f32 && s.size32.isFinite() {
					measure = s.size32
				}
				want, size, terms = want.add(g.mul(s.value)), size.add(g.mul(measure).abs()), terms+1
				if c.tails && s.value.isFinite() {
					slack = slack.add(g.abs().mul(in.ulp(zero)).mul(num(max(1, c.magnified))))
					overflows = overflows || in.overflows(s.value) || c.magnified > 0 && in.overflows(out.value) || g.isInf()
				}
			}
		}
		if size.isFinite() {
			slack = slack.add(in.ulp(size)).mul(num(gradientULPs * max(1, c.rough)))
		} else {
			slack = zero
		}
		spans[input] = c.inputFormat(f).around(want, slack)
		spans[input].overflows = overflows || terms > 1 && (in.overflows(size) || in.overflows(reaching.mul(num(1+in.epsilon()))))
	}
	return spans
}
