package graph

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph/internal/program"
)

const (
	// maxValues is how many outputs the nodes of one graph may have together.
	maxValues = 1 << 22
	// maxEvaluated is the most elements that are computed while tracing: enough
	// for a shape.
	maxEvaluated = 16
)

var (
	errNilGraph = errs.Invalid("the graph is nil")
	identityOp  = builtin("Identity")
)

func builtin(name string) *ops.Op { return program.Builtin(name) }

// A Graph is an [ops.Dispatcher] that adds a node for each op, and never loses
// one. The zero Graph is empty and ready to use.
//
// An op that does not fit its inputs adds no node, and its handles carry the
// error. An input that is not the graph's own, such as a stream's variable, is
// captured: the graph waits for its type and shape, and uses it in every run.
type Graph struct {
	mu       sync.Mutex
	nodes    []*Node
	values   int
	byName   map[string]*Node
	suffixes map[string]int // the last that was tried after each name
	turns    map[string]int // by key: the collectives that may span processes
	captures map[ops.Handle]*Node
	err      error
}

// Param adds a value that is given when the graph runs. Its lengths or its rank
// may be unknown. spec.Value is ignored.
func (g *Graph) Param(name string, spec ops.Spec) ops.Handle {
	n, err := g.param(name, spec, ops.Handle{})
	return g.outcome(n, err, 1)[0]
}

func (g *Graph) param(name string, spec ops.Spec, captured ops.Handle) (*Node, error) {
	spec.Value = nil
	outputs, err := identityOp.Infer(ops.Attrs{}, spec)
	if err != nil {
		return nil, errs.Invalid("parameter %q cannot be a %v: it needs an element type, and at most 16 lengths that are not negative", name, spec)
	}
	return g.add(&Node{outputs: outputs, captured: captured}, cmp.Or(name, "param"))
}

// Dispatch adds one op. The functions of package ops call it.
func (g *Graph) Dispatch(call ops.Call) []ops.Handle {
	return sited{g, "", opcore.Here()}.Dispatch(call)
}

// Named returns a view of g whose nodes ask for a name. Where that is taken
// they get name_1, name_2 and so on. Other nodes are named after their op.
func (g *Graph) Named(name string) ops.Dispatcher { return named{g, name} }

type named struct {
	graph *Graph
	name  string
}

func (v named) Dispatch(call ops.Call) []ops.Handle {
	return sited{v.graph, v.name, opcore.Here()}.Dispatch(call)
}

// sited is named for ops whose errors name a given line of the user's.
type sited struct {
	graph *Graph
	name  string
	site  *opcore.Site
}

func (v sited) Dispatch(call ops.Call) []ops.Handle {
	n, err := (*Node)(nil), call.Check()
	if f := dispatch.FunctionOf(call.Op); f != nil && err == nil {
		if _, _, err = v.graph.infer(call, v.site); err == nil {
			return f.Inline(v, call)
		}
	} else if err == nil {
		n, err = v.graph.apply(v.name, call, v.site)
	}
	return v.graph.outcome(n, err, call.Outputs())
}

// outcome returns the handles of a node, or count handles with its error.
func (g *Graph) outcome(n *Node, err error, count int) []ops.Handle {
	if err == nil {
		return n.Outputs()
	}
	if g != nil {
		g.mu.Lock()
		g.err = cmp.Or(g.err, err)
		g.mu.Unlock()
	}
	return slices.Repeat([]ops.Handle{ops.Handle(opcore.NewHandle(&opcore.Failed{Err: err}, 0))}, count)
}

// infer returns the inputs of a checked call, and describes its outputs.
func (g *Graph) infer(call ops.Call, site *opcore.Site) (inputs []value, outputs []ops.Spec, err error) {
	inputs, specs := make([]value, len(call.Inputs)), make([]ops.Spec, len(call.Inputs))
	for i, h := range call.Inputs {
		if inputs[i], err = g.own(h); err != nil {
			return nil, nil, err
		}
		specs[i] = inputs[i].spec()
	}
	if opsInside.Traits(call.Op).Builtin {
		if outputs, err = call.Op.Infer(call.Attrs, specs...); err == nil {
			program.Evaluate(call, specs, outputs, maxEvaluated)
		}
	} else {
		err = errs.Isolate("the shape rule of "+strconv.Quote(call.Op.Name()), func() (err error) {
			outputs, err = call.Op.Infer(call.Attrs, specs...)
			return err
		})
	}
	if err != nil {
		err = fmt.Errorf("%w%s", err, site.Suffix())
	}
	return inputs, outputs, err
}

// apply adds the node of a checked call.
func (g *Graph) apply(name string, call ops.Call, site *opcore.Site) (*Node, error) {
	inputs, outputs, err := g.infer(call, site)
	if err != nil {
		return nil, err
	}
	n := &Node{op: call.Op, attrs: call.Attrs, device: call.Device, inputs: inputs, outputs: outputs, site: site}
	return g.add(n, cmp.Or(name, call.Op.Name()))
}

// own returns h as a value of g, capturing it if need be.
func (g *Graph) own(h ops.Handle) (value, error) {
	v := valueOf(h)
	switch {
	case g == nil:
		return v, errNilGraph
	case v.node != nil && v.node.graph == g:
		return v, nil
	}
	ctx := context.Background() // the handle's own stream bounds the wait
	t, err := h.DType(ctx)
	if err != nil {
		return v, err
	}
	shape, err := h.Shape(ctx)
	n, err := g.param("captured", ops.Spec{DType: t, Shape: shape, UnknownRank: err != nil}, h)
	return value{n, 0}, err
}

func (g *Graph) add(n *Node, name string) (*Node, error) {
	if g == nil {
		return nil, errNilGraph
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if known := g.captures[n.captured]; known != nil {
		return known, nil
	}
	if g.values+len(n.outputs) > maxValues {
		return nil, errs.New(errs.ResourceExhausted, "the nodes of a graph can have at most %d outputs together", maxValues)
	}
	if g.byName == nil {
		g.byName, g.suffixes, g.captures = map[string]*Node{}, map[string]int{}, map[ops.Handle]*Node{}
	}
	if n.captured != (ops.Handle{}) {
		g.captures[n.captured] = n
	}
	if n.spansProcesses() {
		if g.turns == nil {
			g.turns = map[string]int{}
		}
		g.turns[n.key()]++
		n.turn = g.turns[n.key()]
	}
	n.graph, n.first = g, g.values
	g.nodes, g.values = append(g.nodes, n), g.values+len(n.outputs)
	g.assignName(n, name)
	return n, nil
}

// assignName gives n a free name that starts with asked. The caller holds the lock.
func (g *Graph) assignName(n *Node, asked string) {
	for n.name = asked; g.byName[n.name] != nil; {
		g.suffixes[asked]++
		n.name = asked + "_" + strconv.Itoa(g.suffixes[asked])
	}
	g.byName[n.name] = n
}

// Rename asks for another name for the node of h, as [Graph.Named] does. A node
// is finished once a function or a session has taken it, and renaming it then
// is a failed precondition.
func (g *Graph) Rename(h ops.Handle, name string) error {
	if err := g.checkOwn([]ops.Handle{h}); err != nil {
		return err
	}
	if name == "" {
		return errs.Invalid("a node's name cannot be empty")
	}
	n := NodeOf(h)
	g.mu.Lock()
	defer g.mu.Unlock()
	if n.finished {
		return errs.New(errs.FailedPrecondition, "node %q is finished, and cannot be renamed", n.name)
	}
	delete(g.byName, n.name)
	g.assignName(n, name)
	return nil
}

// Node returns the node of that name, or a not-found error.
func (g *Graph) Node(name string) (*Node, error) {
	if g == nil {
		return nil, errNilGraph
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if n := g.byName[name]; n != nil {
		return n, nil
	}
	return nil, errs.New(errs.NotFound, "no node is named %q", name)
}

// Nodes lists the nodes in the order they were added.
func (g *Graph) Nodes() []*Node {
	nodes, _ := g.snapshot()
	return slices.Clone(nodes)
}

// snapshot returns the nodes so far, for reading, and counts their outputs.
func (g *Graph) snapshot() (nodes []*Node, values int) {
	if g == nil {
		return nil, 0
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.nodes, g.values
}

func (g *Graph) finish(nodes []*Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, n := range nodes {
		if !n.finished { // otherwise others may be reading it
			n.finished = true
		}
	}
}

// Err returns the error of the first op that g refused, or nil.
func (g *Graph) Err() error {
	if g == nil {
		return errNilGraph
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err
}
