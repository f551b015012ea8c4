package autodiff

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

// Inside the backward pass, every component of a parallel tensor is a value of
// its own with a gradient of its own, even where the components are equal. That
// needs no knowledge of which are. Equality matters only at the two ends, which
// package sharing handles with what this file has found out.

func (t *Tape) variesOf(h ops.Handle) opcore.Varies {
	if v, ok := t.varies[h]; ok {
		return v
	}
	return opcore.Handle(h).Varies()
}

// noteVaries records that h varies along nothing but v.
func (t *Tape) noteVaries(h ops.Handle, v opcore.Varies) {
	if known := t.variesOf(h); known&v != known {
		if t.varies == nil {
			t.varies = map[ops.Handle]opcore.Varies{}
		}
		t.varies[h] = known & v
	}
}

func (t *Tape) inferVaries(call *ops.Call, outputs []ops.Handle) {
	inputs := call.Inputs
	if opsInside.Traits(call.Op).VariesAsFirst || sharing.IsMark(call.Op) {
		inputs = inputs[:1]
	}
	if sharing.IsTraced(outputs[0]) {
		t.inferWitness(call, inputs, outputs)
		return
	}
	var v opcore.Varies
	for _, h := range inputs {
		v |= t.variesOf(h)
	}
	if rule := opsInside.Traits(call.Op).Varies; rule != nil {
		v = rule(call.Attrs, v)
	}
	for _, h := range outputs {
		t.noteVaries(h, v)
	}
}

// witnessOf returns a handle that will bound what h varies along when its graph
// is called, or the zero Handle if WatchShared has made h shared.
func (t *Tape) witnessOf(h ops.Handle) ops.Handle {
	if v, ok := t.varies[h]; ok && v == opcore.Nowhere {
		return ops.Handle{}
	}
	if w, ok := t.witnesses[h]; ok {
		return w
	}
	return h
}

// inferWitness is inferVaries on a graph, where it can only write the inference
// down. What owes nothing to WatchShared is its own witness.
func (t *Tape) inferWitness(call *ops.Call, inputs, outputs []ops.Handle) {
	if call.Op == sharing.Witness || !slices.ContainsFunc(inputs, func(h ops.Handle) bool { return t.witnessOf(h) != h }) {
		return
	}
	others := make([]ops.Handle, 0, len(inputs))
	for _, h := range inputs {
		if w := t.witnessOf(h); w != (ops.Handle{}) {
			others = append(others, w)
		}
	}
	others = slices.Compact(others)
	rule, along := opsInside.Traits(call.Op).Varies, opcore.Nowhere
	if rule != nil {
		along = rule(call.Attrs, opcore.Nowhere) // the levels that it takes away show in the outputs
	}
	if len(others) == 0 && along == opcore.Nowhere {
		for _, h := range outputs {
			t.noteVaries(h, opcore.Nowhere)
		}
		return
	}
	if len(others) > 1 || rule != nil || call.Op == sharing.Sum {
		others = ops.Apply(t.next, sharing.Witness, ops.NewAttrs(sharing.AlongAttr, int(along)), slices.Insert(others, 0, outputs[0])...)
	}
	if t.witnesses == nil {
		t.witnesses = map[ops.Handle]ops.Handle{}
	}
	for _, h := range outputs {
		t.witnesses[h] = others[0]
	}
}

// An end is the target or a source.
type end struct {
	handle  ops.Handle
	number  int
	varies  opcore.Varies
	witness ops.Handle // takes the place of varies on a graph
}

func (t *Tape) endOf(h ops.Handle) end { return end{h, t.number(h), t.variesOf(h), t.witnessOf(h)} }
