package autodiff

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
	"github.com/troupe-engine/troupe/tensor"
)

// This file is what a backward pass does for the sake of other processes, on a
// bound stream or in a graph that may be called on one. It labels each of its
// collectives with what that belongs to, and has the processes compare their passes.

func originOf(h ops.Handle) opcore.Origin { return opcore.Handle(h).Origin() }

// isRound reports whether a call may be a round between processes.
func isRound(op *ops.Op, attrs ops.Attrs) bool {
	return op == sharing.Sum || opsInside.SpansProcesses(op, attrs)
}

// ruleView is the dispatcher of the gradient rule of one record.
type ruleView struct {
	*pass
	index int
}

func (v ruleView) Dispatch(call ops.Call) []ops.Handle {
	if f := dispatch.FunctionOf(call.Op); f != nil {
		if c := f.Collectives(); c.Unnamed > 0 || len(c.Keys) > 0 {
			return f.Inline(v, call)
		}
	}
	if !isRound(call.Op, call.Attrs) {
		return v.d.Dispatch(call)
	}
	r, key := &v.records[v.index], sharing.KeyOf(call.Attrs)
	_, _, isGradient := opcore.SplitGradientKey(key)
	switch {
	case r.op == sharing.Sum: // the call settles the name of the source
		_, label, _ := opcore.SplitGradientKey(sharing.KeyOf(r.attrs))
		call.Attrs = sharing.WithKey(call.Attrs, opcore.GradientKey(v.shared.Series, "the gradient of "+label))
		return v.d.Dispatch(call)
	case isRound(r.op, r.attrs):
		return v.shared.Round(v.d, call, "the gradient of "+r.op.Name()+" "+strconv.Quote(originOf(r.outputs[0]).Round))
	case isGradient || call.Op == sharing.Sum: // the rule has a tape of its own
		return v.d.Dispatch(call)
	case key != "":
		return v.shared.Round(v.d, call, "a rule's "+call.Op.Name()+" "+strconv.Quote(key))
	}
	return v.shared.Round(v.d, call, "a rule's "+call.Op.Name()+" for "+v.dependence(r))
}

// An extent is the first and the last source, counted from 1 in the order of
// sharing.Match, that a value depends on. It is zero if there is none.
type extent struct{ first, last int }

func (p *pass) extentOf(r *record) (e extent) {
	for _, number := range r.from {
		if number == untracked || p.extents[number].first == 0 {
			continue
		}
		if in := p.extents[number]; e.first == 0 {
			e = in
		} else {
			e = extent{min(e.first, in.first), max(e.last, in.last)}
		}
	}
	return e
}

// dependence tells the call of a user's rule from the others by the sources behind
// it, which does not depend on the order in which a process made those calls.
func (p *pass) dependence(r *record) string {
	if p.extents == nil { // the records that the pass has yet to reach are all there
		p.extents = make([]extent, len(p.values))
		matched := p.match(all)
		for i, m := range matched {
			p.extents[p.sources[m.index].number], p.names = extent{i + 1, i + 1}, append(p.names, m.Name)
		}
		for i := range p.records {
			for earlier, output := &p.records[i], 0; output < len(earlier.outputs); output++ {
				if e := &p.extents[earlier.first+output]; e.first == 0 {
					*e = p.extentOf(earlier)
				}
			}
		}
	}
	switch e := p.extentOf(r); {
	case e.first == 0: // it follows an op that was refused
		return "no source"
	case e.first == e.last:
		return p.names[e.first-1]
	default:
		return p.names[e.first-1] + " to " + p.names[e.last-1]
	}
}

// A matched is a source, with its first place in the caller's list.
type matched struct {
	*sharing.Source
	index int
}

func all(end) bool { return true }

// match returns once each the sources that keep picks, as sharing.Match sorts them.
func (p *pass) match(keep func(end) bool) []matched {
	var sources []*sharing.Source
	indices, seen, names := map[*sharing.Source]int{}, map[int]bool{}, p.nameTensors(keep)
	for i, e := range p.sources {
		if v := &p.values[e.number]; keep(e) && !seen[e.number] {
			s := &sharing.Source{Handle: e.handle, Origin: originOf(e.handle), Name: names[e.number], Varies: e.varies, Unused: v.sums == nil, Direct: v.direct}
			if !s.Unused {
				if s.Read = v.read; !s.Origin.IsVariable {
					s.Read = e.handle
				}
			}
			sources, indices[s], seen[e.number] = append(sources, s), i, true
		}
	}
	sharing.Match(sources)
	list := make([]matched, len(sources))
	for i, s := range sources {
		list[i] = matched{s, indices[s]}
	}
	return list
}

// nameTensors names, by their order of creation, the sources that keep picks and
// that no variable is behind. It counts all that is watched, so that processes
// which ask for different ones of those find that out.
func (p *pass) nameTensors(keep func(end) bool) map[int]string {
	tensors := slices.DeleteFunc(slices.Concat(p.watched, p.sources), func(e end) bool { return !keep(e) || originOf(e.handle).Variable != nil })
	slices.SortStableFunc(tensors, func(a, b end) int {
		x, y := originOf(a.handle).Order, originOf(b.handle).Order
		return slices.Compare(x[:], y[:])
	})
	names := map[int]string{}
	for _, e := range tensors {
		if names[e.number] == "" {
			names[e.number] = "tensor " + strconv.Itoa(len(names)+1)
		}
	}
	return names
}

// spread gives a source that is listed twice the gradient of its first place.
func (p *pass) spread(gradients []ops.Handle) []ops.Handle {
	first := make(map[int]ops.Handle, len(gradients))
	for i, e := range p.sources {
		if g, seen := first[e.number]; seen {
			gradients[i] = g
		}
		first[e.number] = gradients[i]
	}
	return gradients
}

// finishTraced leaves the marks from which a call does what finishBound does.
func (p *pass) finishTraced() []ops.Handle {
	sources, tensors := p.match(all), p.nameTensors(all)
	inputs := []ops.Handle{ops.Scalar(p.d, int32(0))}
	var names []string
	for _, m := range sources {
		e := &p.sources[m.index]
		if e.varies == opcore.Nowhere && m.Unused {
			e.witness = inputs[0]
		} else if e.varies == opcore.Nowhere {
			e.witness = ops.Apply(p.d, sharing.Witness, ops.Attrs{}, p.values[e.number].sums[0])[0]
		}
		if m.Unused {
			inputs, names = append(inputs, e.witness, e.handle), append(names, tensors[e.number])
		}
	}
	mark := ops.Apply(p.d, sharing.PassMark, ops.NewAttrs(opcore.KeyAttr, opcore.GradientKey(p.shared.Series, ""),
		sharing.MeetsAttr, p.meets, sharing.NamesAttr, strings.Join(names, ",")), inputs...)[0]
	gradients := make([]ops.Handle, len(p.sources))
	for _, m := range sources {
		e := p.sources[m.index]
		attrs := ops.NewAttrs(opcore.KeyAttr, opcore.GradientKey(p.shared.Series, opcore.SumLabel+m.Name))
		gradients[m.index] = p.finish(m.index, func(d ops.Dispatcher, g ops.Handle) ops.Handle {
			return ops.Apply(d, sharing.Sum, attrs, g, e.witness, e.handle, mark)[0]
		})
	}
	return p.spread(gradients)
}

// finishBound compares the pass with those of the other processes, and then sums
// the shared sources' gradients in one order. start is the pass's first op.
func (p *pass) finishBound(start ops.Handle) []ops.Handle {
	spans := func(e end) bool { return sharing.SumSpansProcesses(e.varies) }
	summed := p.match(spans)
	if !p.meets && !p.shared.HasRounds() && len(summed) == 0 {
		return p.finishAlone()
	}
	sources := make([]*sharing.Source, len(summed))
	for i, m := range summed {
		sources[i] = m.Source
	}
	var needs []ops.Handle
	if start.Device() == "" { // the target was refused, so nothing is known of how it is shared
		needs = append(needs, start)
	} else if p.shared.Target == sharing.ConstantTarget { // it may be so only because it has failed
		needs = append(needs, p.target.handle)
	}
	verdict := p.shared.Compare(p.d, sources, needs...)

	// The zero Handle can carry no error, and is wrong if another process has a gradient.
	var used []bool
	if slices.ContainsFunc(p.sources, func(e end) bool { return p.values[e.number].sums == nil }) {
		flags, err := verdict.Value(context.Background()) // the stream's context bounds the wait
		if err != nil {
			return slices.Repeat([]ops.Handle{verdict}, len(p.sources))
		}
		used, _ = tensor.View[bool](flags)
	}
	gradients := make([]ops.Handle, len(p.sources))
	for i, m := range summed {
		if m.Unused && used[i] {
			p.addZeros(p.sources[m.index], m.Origin.IsVariable)
		} else if m.Unused {
			// Nobody uses it, unless the others have taken another tensor for it.
			if checked := m.Checked(ops.On(p.d, "CPU:0"), verdict); checked.Wait(context.Background()) != nil {
				gradients[m.index] = checked
				continue
			}
		}
		gradients[m.index] = p.finish(m.index, func(d ops.Dispatcher, g ops.Handle) ops.Handle { return p.shared.Sum(d, g, m.Source) })
	}
	for _, m := range p.match(func(e end) bool { return !spans(e) }) {
		gradients[m.index] = p.finish(m.index, func(d ops.Dispatcher, g ops.Handle) ops.Handle {
			return sharing.SumOverCopies(d, p.shared.Checked(d, g), m.Varies)
		})
	}
	return p.spread(gradients)
}

// addZeros is this process's part in the gradient of a source that only others use.
func (p *pass) addZeros(source end, isVariable bool) {
	like := source.handle
	if isVariable {
		like = ops.VariableOf(like).Read(p.d)
		p.values[source.number].read = like
	}
	d := ops.On(p.d, like.Device())
	p.add(source.number, opsInside.Widen(d, ops.ZerosLike(d, like)))
}

// abandon takes the turn of a pass that has failed here, so that the other
// processes get its error, and returns that error for every source.
func (p *pass) abandon(failed ops.Handle) []ops.Handle {
	shared := slices.ContainsFunc(p.sources, func(e end) bool { return sharing.SumSpansProcesses(e.varies) })
	if originOf(failed).Bound && (p.meets || shared || p.shared.HasRounds()) {
		p.shared.Compare(p.d, nil, failed)
	}
	return slices.Repeat([]ops.Handle{failed}, len(p.sources))
}
