package graph

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Node is a parameter or one op of a graph. It comes after all its inputs.
// The methods of a nil Node return zero values.
type Node struct {
	graph   *Graph
	op      *ops.Op // nil for a parameter
	attrs   ops.Attrs
	device  string
	inputs  []value
	outputs []ops.Spec
	first   int          // the number of the first output; the others follow
	site    *opcore.Site // nil if the node was loaded from text
	turn    int          // of a collective, among the graph's with its key, from 1
	// captured is the handle from elsewhere that a parameter stands for.
	captured ops.Handle

	// Guarded by the graph's lock, and fixed once finished.
	name     string
	finished bool
}

// A value is one output of a node.
type value struct {
	node   *Node
	output int
}

func (v value) number() int    { return v.node.first + v.output }
func (v value) spec() ops.Spec { return v.node.outputs[v.output] }

func (v value) handle() ops.Handle {
	return ops.Handle(opcore.NewHandle((*traced)(v.node), v.output))
}

// valueOf returns the zero value for a handle that is not a graph's.
func valueOf(h ops.Handle) value {
	n, output := opcore.Handle(h).Node()
	t, _ := n.(*traced)
	return value{(*Node)(t), output}
}

func handlesOf(values []value) []ops.Handle {
	return collect(len(values), func(i int) ops.Handle { return values[i].handle() })
}

func specsOf(values []value) []ops.Spec {
	return collect(len(values), func(i int) ops.Spec { return unshared(values[i].spec()) })
}

func unshared(s ops.Spec) ops.Spec {
	s.Shape = slices.Clone(s.Shape)
	return s
}

func collect[T any](n int, item func(i int) T) []T {
	list := make([]T, n)
	for i := range list {
		list[i] = item(i)
	}
	return list
}

// NodeOf returns the node that h is an output of, or nil if h is not a graph's.
func NodeOf(h ops.Handle) *Node { return valueOf(h).node }

// Inferred returns what a graph knows of h, or the error that h carries.
func Inferred(h ops.Handle) (ops.Spec, error) {
	if v := valueOf(h); v.node != nil {
		return unshared(v.spec()), nil
	}
	if err := errorIn(h); err != nil {
		return ops.Spec{}, err
	}
	return ops.Spec{}, errs.Invalid("the handle is not a graph's")
}

// errorIn returns the error of a handle that stands for no op.
func errorIn(h ops.Handle) error {
	switch n, _ := opcore.Handle(h).Node(); n.(type) {
	case nil, *opcore.Failed:
		return h.Wait(context.Background())
	}
	return nil
}

func (n *Node) orZero() *Node {
	if n == nil || n.graph == nil {
		return &Node{graph: new(Graph)}
	}
	return n
}

// Name returns the node's name, which no other node of its graph has.
func (n *Node) Name() string {
	n = n.orZero()
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	return n.name
}

// Op returns the node's op, or nil for a parameter.
func (n *Node) Op() *ops.Op { return n.orZero().op }

// Attrs returns the op's attributes, with the defaults filled in.
func (n *Node) Attrs() ops.Attrs { return n.orZero().attrs }

// Device returns the device that was asked for, if any.
func (n *Node) Device() string { return n.orZero().device }

// Inputs returns the handles that the op takes.
func (n *Node) Inputs() []ops.Handle { return handlesOf(n.orZero().inputs) }

// Outputs returns the handles that the node gives.
func (n *Node) Outputs() []ops.Handle { return handlesOf(n.orZero().values()) }

// InputSpecs returns what is known of each input.
func (n *Node) InputSpecs() []ops.Spec { return specsOf(n.orZero().inputs) }

// OutputSpecs returns what is known of each output.
func (n *Node) OutputSpecs() []ops.Spec { return specsOf(n.orZero().values()) }

func (n *Node) values() []value {
	return collect(len(n.outputs), func(i int) value { return value{n, i} })
}

func (n *Node) isParam() bool { return n.op == nil }

// traits is for a node that is not a parameter.
func (n *Node) traits() *opcore.Traits { return opsInside.Traits(n.op) }

// isEffect reports whether n matters even if nothing uses its outputs.
func (n *Node) isEffect() bool {
	return !n.isParam() && (n.traits().Stateful || n.traits().Check)
}

// traced is what a handle sees of a node.
type traced Node

func (t *traced) Wait(context.Context) error { return nil }
func (t *traced) Device(int) string          { return t.device }
func (t *traced) Traced()                    {}
func (t *traced) MayBeHalf(i int) bool       { return opcore.IsHalf(t.outputs[i].DType) }
func (t *traced) DType(_ context.Context, i int) (tensor.DType, error) {
	return t.outputs[i].DType, nil
}

func (t *traced) Value(_ context.Context, i int) (*tensor.Tensor, error) {
	if known := t.outputs[i].Value; known != nil {
		return known, nil
	}
	return nil, errs.New(errs.FailedPrecondition, "node %q has no value until its graph runs", (*Node)(t).Name())
}

func (t *traced) Shape(_ context.Context, i int) (tensor.Shape, error) {
	if t.outputs[i].UnknownRank {
		return nil, errs.New(errs.FailedPrecondition, "the rank of node %q is unknown until its graph runs", (*Node)(t).Name())
	}
	return append(tensor.Shape{}, t.outputs[i].Shape...), nil
}

func (t *traced) Format(i int) string {
	return fmt.Sprintf("<%v from node %q>", t.outputs[i], (*Node)(t).Name())
}
