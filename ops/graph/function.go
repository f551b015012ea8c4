package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var errNoFunction = errs.Invalid("the function is nil, or was not made by this package")

// A Function is a finished graph with parameters and results.
type Function struct {
	name     string
	nodes    []*Node
	values   int
	params   []value // those that a caller gives, and then the captured
	captured []ops.Handle
	results  []value
	targets  []value // a session's: they run, and are not returned
	settings settings
	op       *ops.Op
	cache    *cache

	collectives dispatch.Collectives
	unnamed     map[int]int // numbers the unnamed collectives, by their nodes' first numbers
	naming      []bool      // by parameter: a gradient's source is named after its variable
	// passes is what the processes must agree on beside the rounds of their gradients.
	// Only settled sets it.
	passes string
}

// Trace runs body once, on a graph with a parameter for each spec, and returns
// what it did as a function. It fails if any op of body does.
func Trace(name string, params []ops.Spec, body func(d ops.Dispatcher, args []ops.Handle) []ops.Handle, opts ...Option) (*Function, error) {
	if body == nil {
		return nil, errs.Invalid("function %q has no body", name)
	}
	g := new(Graph)
	args := collect(len(params), func(i int) ops.Handle { return g.Param("arg"+strconv.Itoa(i), params[i]) })
	var results []ops.Handle
	err := g.Err()
	if err == nil {
		err = errs.Isolate("its body", func() error {
			results = body(g, slices.Clone(args))
			return g.Err()
		})
	}
	if err != nil {
		return nil, fmt.Errorf("function %q: %w", name, err)
	}
	return g.seal(name, args, results, nil, opts)
}

// Function returns a copy of g as a function. Any of g's handles may serve as a
// parameter, and cuts off what it was computed from. The function has the nodes
// that lead to its results, and those that lead to g's stateful ops and checks.
func (g *Graph) Function(name string, params, results []ops.Handle, opts ...Option) (*Function, error) {
	nodes, _ := g.snapshot()
	var effects []ops.Handle
	for _, n := range nodes {
		if n.isEffect() {
			effects = append(effects, value{n, 0}.handle())
		}
	}
	part, err := g.extract(params, slices.Concat(results, effects))
	if err != nil {
		return nil, fmt.Errorf("function %q: %w", name, err)
	}
	return part.graph.seal(name, part.all(params), part.all(results), nil, opts)
}

// seal makes a function of all g's nodes. params are its uncaptured parameters.
func (g *Graph) seal(name string, params, results, targets []ops.Handle, opts []Option) (*Function, error) {
	switch {
	case name == "":
		return nil, errs.Invalid("a function needs a name")
	case len(results) == 0:
		return nil, errs.Invalid("function %q needs at least one result", name)
	}
	ends := make([]value, len(results)+len(targets))
	for i, h := range slices.Concat(results, targets) {
		var err error
		if ends[i], err = g.own(h); err != nil {
			return nil, fmt.Errorf("function %q: result %d: %w", name, i, err)
		}
	}
	f := &Function{name: name, results: ends[:len(results):len(results)], targets: ends[len(results):], settings: settingsOf(opts)}
	f.nodes, f.values = g.snapshot()
	g.finish(f.nodes)
	f.params = collect(len(params), func(i int) value { return valueOf(params[i]) })
	unlisted := -len(params)
	for _, n := range f.nodes {
		if n.captured != (ops.Handle{}) {
			f.params, f.captured = append(f.params, value{n, 0}), append(f.captured, n.captured)
		} else if n.isParam() {
			unlisted++
		}
	}
	if unlisted != 0 {
		return nil, errs.Invalid("function %q: its body added a parameter of its own", name)
	}
	if err := f.checkGradients(movesComponents); err != nil {
		return nil, fmt.Errorf("function %q: %w", name, err)
	}
	f.findCollectives()
	return f, f.define()
}

// define gives f the op that calls it, and an empty cache.
func (f *Function) define() (err error) {
	f.cache = new(cache)
	f.op, err = compound("function "+strconv.Quote(f.name), opcore.Function, (*callee)(f), len(f.params), len(f.results), func(c *ops.ShapeContext) error {
		for i, p := range f.params {
			if in := c.Input(i); in.DType != p.spec().DType || !in.UnknownRank && !p.spec().Admits(in.DType, in.Shape) {
				return f.misfit(i, in)
			}
		}
		for i, v := range f.results {
			c.SetOutput(i, v.spec())
		}
		return nil
	})
	if err == nil {
		half := slices.ContainsFunc(f.results, func(v value) bool { return opcore.IsHalf(v.spec().DType) })
		opsInside.Traits(f.op).Half = func(any) bool { return half }
	}
	return err
}

// compound returns an op that stands for many.
func compound(name string, kind opcore.Kind, body any, inputs, outputs int, rule func(*ops.ShapeContext) error) (*ops.Op, error) {
	op, err := ops.NewOp(ops.Def{Name: name, Inputs: inputs, Outputs: outputs, Shape: rule, Kernel: func(*ops.KernelContext) error {
		return errs.Invalid("%s has no kernel: dispatch it to a stream, a tape or a graph", name)
	}})
	if err == nil {
		opsInside.Traits(op).Kind, opsInside.Traits(op).Body = kind, body
	}
	return op, err
}

func (f *Function) misfit(i int, got ops.Spec) error {
	return errs.Invalid("parameter %q takes %v, not %v", f.params[i].node.name, f.params[i].spec(), got)
}

func (f *Function) orZero() *Function { return cmp.Or(f, &Function{}) }

// Call issues f like an op, and returns a handle for each result. Nodes that
// name no device are placed as d would place them. The results come when all of
// f's checks and stateful ops have succeeded, and fail if one of them does.
//
// A stream runs f compiled. A tape or a graph gets its nodes one by one.
func (f *Function) Call(d ops.Dispatcher, args ...ops.Handle) []ops.Handle {
	if f.orZero().op == nil {
		return []ops.Handle{ops.Fail(d, errNoFunction)}
	}
	if want := len(f.params) - len(f.captured); len(args) != want {
		// It is still issued, so that other processes hear of it.
		if err := errs.Invalid("function %q takes %d arguments, not %d", f.name, want, len(args)); len(f.params) > 0 {
			return ops.Apply(d, f.op, ops.Attrs{}, slices.Repeat([]ops.Handle{ops.Fail(d, err)}, len(f.params))...)
		}
	}
	return ops.Apply(d, f.op, ops.Attrs{}, append(slices.Clip(args), f.captured...)...)
}

// Name returns the function's name.
func (f *Function) Name() string { return f.orZero().name }

// Nodes lists the nodes as they were traced, before any pass.
func (f *Function) Nodes() []*Node { return slices.Clone(f.orZero().nodes) }

// Params returns the handles of the parameters that a caller gives.
func (f *Function) Params() []ops.Handle {
	f = f.orZero()
	return handlesOf(f.params[:len(f.params)-len(f.captured)])
}

// Results returns the handles of the results, or of a session's fetches.
func (f *Function) Results() []ops.Handle { return handlesOf(f.orZero().results) }

// Kept lists the nodes that no pass may remove: those of the results, a
// session's targets, stateful ops and checks.
func (f *Function) Kept() []*Node {
	f = f.orZero()
	isEnd := make([]bool, f.values)
	for _, v := range slices.Concat(f.results, f.targets) {
		isEnd[v.node.first] = true
	}
	return slices.DeleteFunc(f.Nodes(), func(n *Node) bool { return !isEnd[n.first] && !n.isEffect() })
}

// callee is the dispatch.Function.
type callee Function

func (c *callee) Collectives() *dispatch.Collectives { return &c.collectives }

func (c *callee) CheckArgument(i int, holder dispatch.Device, v dispatch.Value) error {
	want := c.params[i].spec()
	if i >= len(c.params)-len(c.captured) {
		return nil // it was described from this very value
	}
	var got ops.Spec
	var err error
	if got.DType, err = holder.DType(v); err == nil && !want.UnknownRank {
		got.Shape, err = holder.Shape(v)
	}
	if err != nil {
		return fmt.Errorf("parameter %q takes %v: %w", c.params[i].node.name, want, err)
	}
	// Here an unknown length is one on which the replicas differ.
	if got.DType != want.DType || !slices.EqualFunc(want.Shape, got.Shape, func(a, b int) bool { return a == b || a == tensor.Unknown }) {
		got.UnknownRank = want.UnknownRank
		return (*Function)(c).misfit(i, got)
	}
	return nil
}

// A replay holds, by number, the handle that stands for each value elsewhere.
type replay []ops.Handle

func (f *Function) bind(args []ops.Handle) replay {
	r := make(replay, f.values)
	for i, p := range f.params {
		r[p.number()] = args[i]
	}
	return r
}

func (r replay) all(values []value) []ops.Handle {
	return collect(len(values), func(i int) ops.Handle { return r[values[i].number()] })
}

func (r replay) call(n *Node) ops.Call {
	return ops.Call{Op: n.op, Attrs: n.attrs, Inputs: r.all(n.inputs), Device: n.device}
}

func (r replay) set(n *Node, outputs []ops.Handle) { copy(r[n.first:][:len(n.outputs)], outputs) }
