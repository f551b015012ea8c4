package cluster_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

var (
	gradientSeed     = flag.Uint64("gradient.seed", 1, "the seed of the first random program")
	gradientPrograms = flag.Uint64("gradient.programs", testenv.Size[uint64](100, 8), "how many random programs to run on each shape of job")
)

// A randomProgram is a loss, which is a sum of terms, and how each process goes
// about its gradients. All parameters have one shape, so that no shape gives a
// wrong match away. All numbers are small integers, so that sums are exact.
type randomProgram struct {
	Parameters []parameterKind
	Terms      []term
	Ways       []way // by process
	Second     bool  // it differentiates the sum of the first gradients, on a nested tape
	// Alike says that the processes differ only in ways that must give no error.
	Alike bool
}

type parameterKind int

const (
	unnamedVariable parameterKind = iota
	unnamedOnItsOwnStream
	namedVariable
	namedAndRead // the tape watches the value, and not the variable
	ordinaryTensor
	parameterKinds
)

// A term is Factor * x * A * B, where x differs between replicas. With a Collective,
// x * A goes through that first, which every process issues, if only for the others.
type term struct{ A, B, Factor, Collective int }

const termCollectives = 4

type way struct {
	Mode mode
	// Each lists parameters or terms, in the order in which the process has them.
	Makes, Passes, Watches, Asks, Issues, Adds []int
}

type mode int

const (
	opByOp              mode = iota
	functionOnATape          // the loss is traced, and called on a tape
	capturing                // from here on the gradient is traced
	withArguments            // and its all-reduces are merged, as they are by default
	unmerged                 // with arguments too, as are the rest
	savedAndLoaded           // as text
	calledInATrace           // by another function
	calledOnAnotherTape      // which issues the nodes one by one
	modes
)

func newRandomProgram(seed uint64, locals []int) *randomProgram {
	processes := len(locals)
	r := rand.New(rand.NewPCG(seed, uint64(processes)))
	p := &randomProgram{Second: r.IntN(5) == 0, Alike: true}
	n := 2 + r.IntN(4)
	for range n {
		p.Parameters = append(p.Parameters, parameterKind(r.IntN(int(parameterKinds))))
	}
	for range 1 + r.IntN(5) {
		p.Terms = append(p.Terms, term{r.IntN(n), r.IntN(n), 1 + r.IntN(9), max(0, r.IntN(2*termCollectives+1)-termCollectives)})
	}
	rarely := func() bool { return r.IntN(5) == 0 }
	common, dropsTerms, dropsSources := mode(r.IntN(int(modes))), rarely(), rarely()
	// In other cases the error of such a mixture is that time has run out.
	mixesModes := !p.Second && slices.Max(locals) == 1 && r.IntN(10) == 0
	// An ordinary tensor has nothing but its place to be known by.
	movesTensors := !dropsSources && rarely()
	some := func(list []int, drops bool) []int {
		if drops {
			return list[:1+r.IntN(len(list))]
		}
		return list
	}
	shuffled := func(fixed ...parameterKind) []int {
		order := make([]int, n)
		for i := range order {
			order[i] = i
		}
		for range 2 * n {
			if i, j := r.IntN(n), r.IntN(n); !slices.Contains(fixed, p.Parameters[i]) && !slices.Contains(fixed, p.Parameters[j]) {
				order[i], order[j] = order[j], order[i]
			}
		}
		return order
	}
	for range processes {
		w := way{Mode: common, Watches: some(r.Perm(n), dropsSources), Issues: r.Perm(len(p.Terms)), Adds: some(r.Perm(len(p.Terms)), dropsTerms)}
		w.Makes, w.Passes = shuffled(unnamedVariable, unnamedOnItsOwnStream, ordinaryTensor), shuffled(ordinaryTensor)
		if movesTensors {
			w.Makes, w.Passes = shuffled(unnamedVariable, unnamedOnItsOwnStream), shuffled()
		}
		w.Asks = slices.Clone(w.Watches)
		r.Shuffle(len(w.Asks), func(i, j int) { w.Asks[i], w.Asks[j] = w.Asks[j], w.Asks[i] })
		if w.Asks = some(w.Asks, dropsSources && !p.Second); mixesModes {
			w.Mode = mode(r.IntN(int(modes)))
		}
		p.Ways = append(p.Ways, w)
	}
	hasCollectives := slices.ContainsFunc(p.Terms, func(t term) bool { return t.Collective > 0 })
	p.Alike = !dropsSources && !mixesModes && !movesTensors && (!dropsTerms || common < capturing && !hasCollectives && !p.Second)
	return p
}

func (p *randomProgram) isVariable(i int) bool {
	return p.Parameters[i] != ordinaryTensor && p.Parameters[i] != namedAndRead
}

func (p *randomProgram) initial(d ops.Dispatcher, i int) ops.Handle {
	value, _ := tensor.New([]float64{float64(i + 2), -3}, 2)
	return ops.Const(d, value)
}

// make returns the handles to watch, by parameter.
func (p *randomProgram) make(ctx context.Context, at process, s *scheduler.Stream, w way) ([]ops.Handle, error) {
	sources := make([]ops.Handle, len(p.Parameters))
	for _, i := range w.Makes {
		var d ops.Dispatcher = s
		switch p.Parameters[i] {
		case ordinaryTensor:
			sources[i] = p.initial(s, i)
			continue
		case unnamedOnItsOwnStream:
			d = at.engine.Stream(ctx).On(at.device)
		case namedVariable, namedAndRead:
			d = ops.Named(s, "p"+strconv.Itoa(i))
		}
		v := ops.NewVariable(d, tensor.Float64, 2)
		if err := v.Assign(d, p.initial(d, i)).Wait(ctx); err != nil {
			return nil, err
		}
		if sources[i] = v.Handle(); !p.isVariable(i) {
			sources[i] = v.Read(s)
		}
	}
	return sources, nil
}

// term issues term k. x is this replica's number, from 1.
func (p *randomProgram) term(d ops.Dispatcher, k int, value func(int) ops.Handle) ops.Handle {
	t, key := p.Terms[k], ops.Key("term "+strconv.Itoa(k))
	x := ops.Add(d, ops.Cast(d, ops.ReplicaIndex(d), tensor.Float64), ops.Scalar(d, 1.0))
	y := ops.Mul(d, x, value(t.A))
	switch t.Collective {
	case 1:
		y = ops.AllReduce(d, y, collectives.Sum, key)
	case 2:
		y = ops.AllReduce(d, y, collectives.Max, key)
	case 3:
		y = ops.Broadcast(d, y, 1, key)
	case 4:
		y = ops.AllGather(d, ops.Reshape(d, y, 1, 2), key)
	}
	return ops.Sum(d, ops.Mul(d, ops.Mul(d, y, value(t.B)), ops.Mul(d, x, ops.Scalar(d, float64(t.Factor)))))
}

func (p *randomProgram) loss(d ops.Dispatcher, w way, sources []ops.Handle) ops.Handle {
	terms := make([]ops.Handle, len(p.Terms))
	for _, k := range w.Issues {
		terms[k] = p.term(d, k, func(i int) ops.Handle {
			if p.isVariable(i) {
				return ops.VariableOf(sources[i]).Read(d)
			}
			return sources[i]
		})
	}
	loss := terms[w.Adds[0]]
	for _, k := range w.Adds[1:] {
		loss = ops.Add(d, loss, terms[k])
	}
	return loss
}

func pick(handles []ops.Handle, indices []int) (picked []ops.Handle) {
	for _, i := range indices {
		picked = append(picked, handles[i])
	}
	return picked
}

// differentiate returns the gradients of w.Asks.
func (p *randomProgram) differentiate(d ops.Dispatcher, w way, sources []ops.Handle, loss func(ops.Dispatcher) ops.Handle) []ops.Handle {
	watch := func(d ops.Dispatcher) *autodiff.Tape {
		tape := autodiff.NewTape(d)
		tape.WatchShared(pick(sources, w.Watches)...)
		return tape
	}
	tape := watch(d)
	if !p.Second {
		return tape.Gradient(loss(tape), pick(sources, w.Asks)...)
	}
	inner, total := watch(tape), ops.Scalar(d, 0.0)
	for _, g := range inner.Gradient(loss(inner), pick(sources, w.Asks)...) {
		if g != (ops.Handle{}) {
			total = ops.Add(tape, total, ops.Sum(tape, g))
		}
	}
	return tape.Gradient(total, pick(sources, w.Asks)...)
}

// step returns a function that gives one process's gradients.
func (p *randomProgram) step(s *scheduler.Stream, w way, sources []ops.Handle) (func() []ops.Handle, error) {
	var specs []ops.Spec
	var args []ops.Handle
	if w.Mode != capturing {
		specs, args = slices.Repeat([]ops.Spec{{DType: tensor.Float64, Shape: tensor.Shape{2}}}, len(sources)), pick(sources, w.Passes)
	}
	inside := func(args []ops.Handle) []ops.Handle {
		all := slices.Clone(sources)
		for place, h := range args {
			all[w.Passes[place]] = h
		}
		return all
	}
	if w.Mode < capturing {
		f, err := graph.Trace("loss", specs, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
			return []ops.Handle{p.loss(d, w, inside(args))}
		})
		return func() []ops.Handle {
			return p.differentiate(s, w, sources, func(d ops.Dispatcher) ops.Handle {
				if w.Mode == functionOnATape {
					return f.Call(d, args...)[0]
				}
				return p.loss(d, w, sources)
			})
		}, err
	}

	var opts []graph.Option
	if w.Mode == unmerged {
		opts = append(opts, graph.Without(graph.MergeAllReduces))
	}
	f, err := graph.Trace("step", specs, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		sources := inside(args)
		gradients := p.differentiate(d, w, sources, func(d ops.Dispatcher) ops.Handle { return p.loss(d, w, sources) })
		for i, g := range gradients {
			if g == (ops.Handle{}) {
				gradients[i] = ops.Fill(d, ops.Scalar(d, 0.0), 2)
			}
		}
		return gradients
	}, opts...)
	if whole := f; err == nil && w.Mode == calledInATrace {
		f, err = graph.Trace("outer", specs, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle { return whole.Call(d, args...) })
	} else if err == nil && w.Mode == savedAndLoaded {
		var text []byte
		if text, err = f.MarshalText(); err == nil {
			f, err = graph.ParseFunction(text)
		}
	}
	return func() []ops.Handle {
		if w.Mode == calledOnAnotherTape {
			return f.Call(autodiff.NewTape(s), args...)
		}
		return f.Call(s, args...)
	}, err
}

// onOneDevice returns the right gradients, by parameter. A replica leaves out the
// terms that its process does not add.
func (p *randomProgram) onOneDevice(t *testing.T, s *scheduler.Stream, locals []int) [][]float64 {
	var sources []ops.Handle
	var all []int
	for i := range p.Parameters {
		sources, all = append(sources, p.initial(s, i)), append(all, i)
	}
	w := way{Watches: all, Asks: all}
	if p.Second { // the target is made of the gradients that were asked for
		w.Watches, w.Asks = p.Ways[0].Watches, p.Ways[0].Asks
	}
	gradients := p.differentiate(s, w, sources, func(d ops.Dispatcher) ops.Handle {
		loss := ops.Scalar(d, 0.0)
		for k := range p.Terms {
			var mask []float64
			for process, w := range p.Ways {
				mask = append(mask, slices.Repeat([]float64{map[bool]float64{true: 1}[slices.Contains(w.Adds, k)]}, locals[process])...)
			}
			masks, _ := tensor.New(mask, len(mask))
			loss = ops.Add(d, loss, ops.Mul(d, ops.Split(d, ops.Const(d, masks), 0), p.term(d, k, func(i int) ops.Handle { return sources[i] })))
		}
		return loss
	})
	want := slices.Repeat([][]float64{{0, 0}}, len(sources))
	for place, g := range gradients {
		got, err := elementsOf(t.Context(), s, g)
		if err != nil {
			t.Fatal(err)
		}
		want[w.Asks[place]] = got[:2]
	}
	return want
}

// elementsOf returns those of all components. No gradient counts as zeros.
func elementsOf(ctx context.Context, s *scheduler.Stream, g ops.Handle) ([]float64, error) {
	if g == (ops.Handle{}) {
		return []float64{0, 0}, nil
	}
	got, err := ops.Join(s, g, 0).Value(ctx)
	if err != nil {
		return nil, err
	}
	return tensor.Values[float64](got)
}

func TestRandomProgramsGiveTheGradientsOfOneDeviceOrAnError(t *testing.T) {
	testenv.Slow(t)
	for _, locals := range [][]int{{1, 1, 1}, {2, 3}} {
		all := joinWithDevices(t, locals...)
		one := clustertest.Engine(t, troupe.WithCPUs(all[0].Rank().Size()))
		device, _ := one.Parallel(one.Devices()...)
		var equal, refused int
		for seed := *gradientSeed; seed < *gradientSeed+*gradientPrograms; seed++ {
			p, ctx := newRandomProgram(seed, locals), clustertest.Context(t)
			want := p.onOneDevice(t, one.Stream(ctx).On(device), locals)
			mismatched := make([]bool, len(all))
			err := errors.Join(clustertest.Each(len(all), func(i int) (err error) {
				mismatched[i], err = p.run(ctx, all[i], p.Ways[i], want)
				return err
			})...)
			if err != nil {
				t.Fatalf("ranks %v, -gradient.seed %d: %v\n%+v", locals, seed, err, *p)
			}
			if slices.Contains(mismatched, true) {
				refused++
			} else {
				equal++
			}
		}
		t.Logf("ranks %v: %d programs gave equal gradients, and %d an error", locals, equal, refused)
		if *gradientPrograms >= 25 && (equal < refused || refused == 0) {
			t.Error("the programs do not try both outcomes")
		}
	}
}

// run takes two steps, and then checks that the processes are still in step.
func (p *randomProgram) run(ctx context.Context, at process, w way, want [][]float64) (mismatched bool, err error) {
	s := at.stream(ctx)
	sources, err := p.make(ctx, at, s, w)
	if err != nil {
		return false, err
	}
	step, err := p.step(s, w, sources)
	if err != nil {
		return false, err
	}
	for range 2 {
		for place, g := range step() {
			i := w.Asks[place]
			switch got, err := elementsOf(ctx, s, g); {
			case errors.Is(err, collectives.ErrMismatch) && !p.Alike:
				mismatched = true
			case err != nil:
				return false, err
			case !slices.Equal(got, slices.Repeat(want[i], len(got)/2)):
				return false, fmt.Errorf("parameter %d has the gradient %v, and on one device %v", i, got, want[i])
			}
		}
	}
	count := ops.AllReduce(s, ops.Scalar(s, float32(1)), collectives.Sum)
	return mismatched, holds(ctx, s, ops.Sub(s, count, ops.Cast(s, ops.ReplicaCount(s), tensor.Float32)), make([]float32, len(at.Ranks()))...)
}
