package graph

import (
	"cmp"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

// This file replaces the marks that a tape has left in a function, once a call
// has shown what each value varies along.

func (n *Node) isMark() bool { return sharing.IsMark(n.op) }

// witnesses holds what each witness that has been settled stands for.
type witnesses map[*Node]opcore.Varies

// settle returns what the tape would have known at mark n, had it been given
// the placed handles of r.
func (w witnesses) settle(n *Node, r replay) (opcore.Varies, error) {
	varies := func(i int) opcore.Varies {
		if v, ok := w[n.inputs[i].node]; ok {
			return v
		}
		return opcore.Handle(r[n.inputs[i].number()]).Varies()
	}
	switch n.op {
	case sharing.Divide:
		return varies(0) & varies(1), nil
	case sharing.Sum:
		v, source := varies(1)&varies(2), n.inputs[2]
		if v != opcore.Nowhere && opcore.IsParallel(r[n.inputs[0].number()].Device()) && !opcore.IsParallel(r[source.number()].Device()) {
			return v, errs.Invalid("the source %q differs between processes, so its traced gradient would have to come off a parallel device: "+
				"put the source on that device, or trace without the tape and call the function on a tape", source.node.name)
		}
		return v, nil
	}
	v := opcore.Varies(ops.Attr[int](n.attrs, sharing.AlongAttr))
	for i := 1; i < len(n.inputs); i++ {
		v |= varies(i)
	}
	w[n] = v & varies(0)
	return w[n], nil
}

// expand issues the ops that mark n stands for. x is its first input.
func expand(d ops.Dispatcher, n *Node, x ops.Handle, v opcore.Varies) []ops.Handle {
	switch n.op {
	case sharing.Divide:
		x = sharing.DivideByCopies(d, x, v)
	case sharing.Sum:
		x = sharing.SumOverCopies(d, x, v)
	}
	return []ops.Handle{x}
}

// inline issues n to d. A mark stays one only in another graph.
func (w witnesses) inline(d ops.Dispatcher, n *Node, r replay) []ops.Handle {
	call := r.call(n)
	if !n.isMark() || sharing.IsTraced(call.Inputs[0]) {
		return d.Dispatch(call)
	}
	x := call.Inputs[0]
	v, err := w.settle(n, r)
	if err != nil {
		return []ops.Handle{ops.Fail(d, err)}
	}
	return expand(ops.On(d, x.Device()), n, x, v)
}

// settled returns f without marks, as it is for one call.
func (f *Function) settled(r dispatch.Rehearsal, call ops.Call) (*Function, error) {
	if !slices.ContainsFunc(f.nodes, (*Node).isMark) {
		return f, nil
	}
	placed, w, rounds := f.bind(call.Inputs), witnesses{}, map[int]int{}
	trial := ops.On(lenient{r}, call.Device)
	var refusal error
	settled, err := f.Rewrite(func(d ops.Dispatcher, n *Node, inputs []ops.Handle) []ops.Handle {
		d = numbering{d, rounds, n.first}
		if !n.isMark() {
			placed.set(n, trial.Dispatch(placed.call(n)))
			return d.Dispatch(ops.Call{Op: n.op, Attrs: n.attrs, Inputs: inputs})
		}
		x := placed[n.inputs[0].number()]
		if x == (ops.Handle{}) || !r.HasReplicas(siteOf(x).holder) {
			placed[n.first] = x
			return inputs[:1]
		}
		v, err := w.settle(n, placed)
		refusal = cmp.Or(refusal, err)
		device := lastingName(siteOf(x).holder)
		placed.set(n, expand(ops.On(trial, device), n, x, v))
		return expand(ops.On(d, device), n, inputs[0], v)
	})
	if err = cmp.Or(refusal, err); err != nil {
		return nil, err
	}
	settled.op, settled.rounds, settled.firstLocal = f.op, rounds, f.values
	return settled, nil
}

// roundOf returns the number in the key of n's round. A call that is refused
// has no plan, and ends the rounds of other processes by the numbers as traced.
func (f *Function) roundOf(n *Node) int {
	if traced, ok := f.rounds[n.first]; ok {
		return traced
	}
	return f.firstLocal + n.first
}

// numbering notes the traced node of each collective that spans processes.
type numbering struct {
	next   ops.Dispatcher
	rounds map[int]int
	traced int
}

func (m numbering) Dispatch(call ops.Call) []ops.Handle {
	outputs := m.next.Dispatch(call)
	if n := NodeOf(outputs[0]); n != nil && spansProcesses(n.op, n.attrs) {
		m.rounds[n.first] = m.traced
	}
	return outputs
}

// lenient rehearses nodes that may yet be pruned. One that has no place gets
// zero handles, and is left for the planner to report.
type lenient struct{ rehearsal dispatch.Rehearsal }

func (l lenient) Dispatch(call ops.Call) []ops.Handle {
	if call.Check() == nil {
		if outputs := l.rehearsal.Dispatch(call); siteOf(outputs[0]).holder != nil {
			return outputs
		}
	}
	return make([]ops.Handle, call.Outputs())
}
