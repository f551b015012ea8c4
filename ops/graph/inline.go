package graph

import (
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

// An inlining issues a function's nodes one by one. A mark stays one in another
// graph. Anywhere else it becomes what a tape would have issued there.
type inlining struct {
	*settlement
	effects  []ops.Handle             // that the results wait for
	target   sharing.Target           // of the pass that is under way
	open     map[string]*sharing.Pass // by series
	compared map[*Node]*sharing.Pass  // by mark
}

func (c *callee) Inline(d ops.Dispatcher, call ops.Call) []ops.Handle {
	if err := call.Check(); err != nil {
		return slices.Repeat([]ops.Handle{ops.Fail(d, err)}, len(c.results))
	}
	d = ops.On(d, call.Device)
	f := (*Function)(c)
	r, feeds, v := f.bind(call.Inputs), f.feedsGradient(), venue{}
	in := inlining{settlement: f.newSettlement(r), open: map[string]*sharing.Pass{}, compared: map[*Node]*sharing.Pass{}}
	for _, n := range c.nodes {
		if !n.isParam() {
			r.set(n, in.issue(d, n))
			if feeds[n.first] {
				if err := r.checkInlined(n, &v); err != nil {
					r.set(n, slices.Repeat([]ops.Handle{ops.Fail(d, err)}, len(n.outputs)))
				}
			}
		}
		if n.isEffect() {
			in.effects = append(in.effects, r[n.first])
		}
	}
	for _, series := range slices.Sorted(maps.Keys(in.open)) { // passes with no mark, as in an old text
		if nothing := ops.Scalar(d, int32(0)); opcore.Handle(nothing).Origin().Bound {
			in.effects = append(in.effects, in.open[series].Compare(d, nil))
		}
	}
	results := r.all(c.results)
	for i, v := range c.results {
		if len(in.effects) > 0 && (v.node.isParam() || !v.node.traits().Kind.GivesVariable()) {
			results[i] = ops.After(ops.On(d, results[i].Device()), results[i], in.effects...)
		}
	}
	return results
}

func (in *inlining) issue(d ops.Dispatcher, n *Node) []ops.Handle {
	call := in.placed.call(n)
	series, label, isGradient := in.labelOf(n)
	switch {
	case n.op == sharing.PassMark:
		return in.endPass(d, n)
	case !n.isMark() && isGradient:
		return in.pass(series).Round(d, call, label)
	case !n.isMark():
		return d.Dispatch(call)
	}
	x := call.Inputs[0]
	if sharing.IsTraced(x) {
		return d.Dispatch(call)
	}
	v, err := in.settle(n)
	if err != nil {
		x = ops.Fail(d, err)
	}
	d = ops.On(d, x.Device())
	switch pass := in.compared[n.pass()]; {
	case n.op == sharing.Divide:
		in.target = sharing.TargetOf(v)
	case pass != nil && sharing.SumSpansProcesses(v) && in.sources[n.inputs[2]] != nil:
		return []ops.Handle{pass.Sum(d, x, in.sources[n.inputs[2]])}
	case isGradient && n.pass() == nil:
		d = ruleRounds{d, in.pass(series), label}
	}
	return expand(d, n, x, v)
}

func (in *inlining) pass(series string) *sharing.Pass {
	if in.open[series] == nil {
		in.open[series] = &sharing.Pass{Series: series}
	}
	return in.open[series]
}

// endPass has the processes compare the pass that mark n ends.
func (in *inlining) endPass(d ops.Dispatcher, n *Node) []ops.Handle {
	series, _, _ := opcore.SplitGradientKey(sharing.KeyOf(n.attrs))
	pass := in.pass(series)
	pass.Target, in.target = in.target, sharing.ConstantTarget
	delete(in.open, series)
	nothing := in.placed[n.inputs[0].number()]
	if sharing.IsTraced(nothing) {
		return d.Dispatch(in.placed.call(n))
	}
	sources := append(in.match(n), in.unused(n)...)
	if opcore.Handle(nothing).Origin().Bound && (len(sources) > 0 || pass.HasRounds() || ops.Attr[bool](n.attrs, sharing.MeetsAttr)) {
		in.compared[n], in.effects = pass, append(in.effects, pass.Compare(d, sources))
	}
	return []ops.Handle{nothing}
}

// ruleRounds makes the collectives that it gets rounds of a pass.
type ruleRounds struct {
	next  ops.Dispatcher
	pass  *sharing.Pass
	label string
}

func (r ruleRounds) Dispatch(call ops.Call) []ops.Handle {
	if opsInside.SpansProcesses(call.Op, call.Attrs) {
		return r.pass.Round(r.next, call, r.label)
	}
	return r.next.Dispatch(call)
}
