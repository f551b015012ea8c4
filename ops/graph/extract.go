package graph

import (
	"cmp"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
)

// An extract is a copy of part of a graph.
type extract struct {
	graph  *Graph
	copies replay
}

func (e extract) all(originals []ops.Handle) []ops.Handle {
	return collect(len(originals), func(i int) ops.Handle { return e.copies[valueOf(originals[i]).number()] })
}

func (g *Graph) checkOwn(handles []ops.Handle) error {
	if g == nil {
		return errNilGraph
	}
	for _, h := range handles {
		if n := NodeOf(h); n == nil || n.graph != g {
			return cmp.Or(errorIn(h), errs.Invalid("a handle that was given is not this graph's"))
		}
	}
	return nil
}

// extract copies the nodes between params and ends. It infers their shapes
// afresh, since a constant that is fed is no longer known.
func (g *Graph) extract(params, ends []ops.Handle) (extract, error) {
	if err := g.checkOwn(slices.Concat(params, ends)); err != nil {
		return extract{}, err
	}
	nodes, values := g.snapshot()
	given, needed := make([]bool, values), make([]bool, values)
	for _, h := range params {
		v := valueOf(h)
		if given[v.number()] {
			return extract{}, errs.Invalid("node %q is given as a parameter twice", v.node.Name())
		}
		given[v.number()] = true
	}
	need := func(v value) { needed[v.node.first] = needed[v.node.first] || !given[v.number()] }
	for _, h := range ends {
		need(valueOf(h))
	}
	var taken []*Node
	for _, n := range slices.Backward(nodes) {
		if !needed[n.first] {
			continue
		}
		if n.isParam() && n.captured == (ops.Handle{}) {
			return extract{}, errs.Invalid("parameter %q is needed, and no value is given for it", n.Name())
		}
		taken = append(taken, n)
		for _, in := range n.inputs {
			need(in)
		}
	}
	g.finish(append(collect(len(params), func(i int) *Node { return NodeOf(params[i]) }), taken...))

	e := extract{new(Graph), make(replay, values)}
	for _, h := range params {
		v := valueOf(h)
		e.copies[v.number()] = e.graph.Param(v.node.name, v.spec())
	}
	for _, n := range slices.Backward(taken) {
		for i, h := range e.graph.copyOf(n, e.copies) {
			if !given[n.first+i] {
				e.copies[n.first+i] = h
			}
		}
	}
	return e, e.graph.Err()
}

// copyOf adds a node like n, which is finished and belongs to another graph.
func (g *Graph) copyOf(n *Node, copies replay) []ops.Handle {
	if !n.isParam() {
		return sited{g, n.name, n.site}.Dispatch(copies.call(n))
	}
	added, err := g.param(n.name, n.outputs[0], n.captured)
	return g.outcome(added, err, 1)
}
