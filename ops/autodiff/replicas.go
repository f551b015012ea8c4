package autodiff

import (
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/opapi"
	"github.com/troupe-engine/troupe/internal/placing"
	"github.com/troupe-engine/troupe/ops"
)

// Inside the backward pass, every component of a parallel tensor is a value of
// its own with a gradient of its own, even where the components are equal. That
// needs no knowledge of which are. Equality matters only at the two ends, which
// this file handles: the target is weighted, and a source's gradient is summed.

func (t *Tape) variesOf(h ops.Handle) opapi.Varies {
	if v, ok := t.varies[h]; ok {
		return v
	}
	return opapi.Handle(h).Varies()
}

// noteVaries records that h varies along nothing but v.
func (t *Tape) noteVaries(h ops.Handle, v opapi.Varies) {
	if known := t.variesOf(h); known&v != known {
		if t.varies == nil {
			t.varies = map[ops.Handle]opapi.Varies{}
		}
		t.varies[h] = known & v
	}
}

func (t *Tape) inferVaries(call *ops.Call, outputs []ops.Handle) {
	var v opapi.Varies
	for i, h := range call.Inputs {
		if i == 0 || opapi.TraitsOf(call.Op).Kind != opapi.After {
			v |= t.variesOf(h)
		}
	}
	if rule := opapi.TraitsOf(call.Op).Varies; rule != nil {
		v = rule(call.Attrs, v)
	}
	for _, h := range outputs {
		t.noteVaries(h, v)
	}
}

// namedLevels lists the levels that an op has set apart from the rest.
func namedLevels(v opapi.Varies) (levels []ops.Level) {
	for level := range opapi.Deeper {
		if v.Has(level) != v.Has(opapi.Deeper) {
			levels = append(levels, ops.Level(level))
		}
	}
	return levels
}

// weightOf returns the gradient that the backward pass starts from: one,
// divided by the number of replicas that hold copies of each component.
func weightOf(d ops.Dispatcher, target ops.Handle, v opapi.Varies) ops.Handle {
	d = placing.On(d, target.Device())
	ones := ops.OnesLike(d, target)
	if v == opapi.Everywhere {
		return ones
	}
	copies := ops.Scalar(d, int32(1))
	for _, level := range namedLevels(v) {
		copies = ops.Mul(d, copies, ops.ReplicaCount(d, level))
	}
	if !v.Has(opapi.Deeper) { // the named levels are the ones that differ
		copies = ops.Div(d, ops.ReplicaCount(d), copies)
	}
	return ops.Div(d, ones, ops.CastLike(d, copies, target))
}

// sumOverCopies adds up g among the replicas that hold copies of its source.
func sumOverCopies(d ops.Dispatcher, g ops.Handle, v opapi.Varies) ops.Handle {
	if v == opapi.Nowhere {
		return ops.AllReduce(d, g, collectives.Sum)
	}
	if v.Has(opapi.Deeper) {
		for _, level := range namedLevels(v) {
			g = ops.AllReduce(d, g, collectives.Sum, level)
		}
	}
	return g
}

// bring undoes the move that an op made of an input which is on another device.
// It uses no collective, because those may span processes and a move does not.
func bring(d ops.Dispatcher, g ops.Handle, home string) ops.Handle {
	from := g.Device()
	if from == home || from == "" || home == "" {
		return g
	}
	if opapi.IsParallel(from) { // every replica was given the input
		there := placing.On(d, from)
		rows := ops.Join(d, ops.Reshape(there, g, 1, -1), 0)
		host := placing.On(d, rows.Device())
		g = ops.ReshapeDynamic(host, ops.Sum(host, rows, 0), ops.ShapeOf(there, g))
	}
	g = ops.Copy(d, g, home)
	if opapi.IsParallel(home) { // its equal components left as one
		d = placing.On(d, home)
		replicas := ops.Size(d, ops.Join(d, ops.Fill(d, ops.Scalar(d, true), 1), 0))
		g = ops.Div(d, g, ops.CastLike(d, replicas, g))
	}
	return g
}
