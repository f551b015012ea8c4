package graph

import (
	"cmp"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

// This file replaces the marks that a tape has left in a function, once a call
// has shown what each value varies along, and which variables it is about.

func (n *Node) isMark() bool { return sharing.IsMark(n.op) }

// A settlement is what one call has found out from the marks so far.
type settlement struct {
	placed    replay
	witnesses map[*Node]opcore.Varies   // what each stands for
	sums      map[*Node][]*Node         // by the mark of their pass
	sources   map[value]*sharing.Source // whose sums span processes
}

func (f *Function) newSettlement(placed replay) *settlement {
	s := &settlement{placed, map[*Node]opcore.Varies{}, map[*Node][]*Node{}, map[value]*sharing.Source{}}
	for _, n := range f.nodes {
		if pass := n.pass(); pass != nil {
			s.sums[pass] = append(s.sums[pass], n)
		}
	}
	return s
}

// pass returns the mark of the pass that n ends, if n is the sum for a source.
func (n *Node) pass() *Node {
	if n.op != sharing.Sum || len(n.inputs) < 4 {
		return nil
	}
	return n.inputs[3].node
}

func (s *settlement) varies(v value) opcore.Varies {
	if known, ok := s.witnesses[v.node]; ok {
		return known
	}
	return opcore.Handle(s.placed[v.number()]).Varies()
}

// settle returns what the tape would have known at mark n, had it been given
// the placed handles.
func (s *settlement) settle(n *Node) (opcore.Varies, error) {
	switch n.op {
	case sharing.Divide:
		return s.varies(n.inputs[0]) & s.varies(n.inputs[1]), nil
	case sharing.Sum:
		v, source := s.varies(n.inputs[1])&s.varies(n.inputs[2]), n.inputs[2]
		if v != opcore.Nowhere && opcore.IsParallel(s.placed[n.inputs[0].number()].Device()) && !opcore.IsParallel(s.placed[source.number()].Device()) {
			return v, errs.Invalid("the source %q differs between processes, so its traced gradient would have to come off a parallel device: "+
				"put the source on that device, or trace without the tape and call the function on a tape", source.node.name)
		}
		return v, nil
	}
	v := opcore.Varies(ops.Attr[int](n.attrs, sharing.AlongAttr))
	for _, in := range n.inputs[1:] {
		v |= s.varies(in)
	}
	s.witnesses[n] = v & s.varies(n.inputs[0])
	return s.witnesses[n], nil
}

// match names those sources of a pass whose sums span processes.
func (s *settlement) match(pass *Node) (sources []*sharing.Source) {
	for _, n := range s.sums[pass] {
		from := n.inputs[2]
		if v := s.varies(n.inputs[1]) & s.varies(from); sharing.SumSpansProcesses(v) {
			_, label, _ := opcore.SplitGradientKey(sharing.KeyOf(n.attrs))
			s.sources[from] = &sharing.Source{Name: strings.TrimPrefix(label, opcore.SumLabel), Handle: s.placed[from.number()], Origin: from.origin(s.placed[from.root().number()]), Varies: v}
			s.sources[from].Read = s.placed[s.valueOfSource(n).number()]
			sources = append(sources, s.sources[from])
		}
	}
	sharing.Match(sources)
	return sources
}

// valueOfSource returns what the source of a sum held when it was used. The check
// before the sum has that, perhaps widened after the mark of the pass.
func (s *settlement) valueOfSource(sum *Node) value {
	check := sum.inputs[0].node
	if check.op != gradientOp {
		return sum.inputs[0] // which has no place yet
	}
	v := check.inputs[1]
	for s.placed[v.number()] == (ops.Handle{}) && len(v.node.inputs) > 0 {
		v = v.node.inputs[0]
	}
	return v
}

// unused names the sources that a pass has no gradient for here, though their sums
// would span processes. A function cannot give another process's gradient for them.
func (s *settlement) unused(pass *Node) (sources []*sharing.Source) {
	names := strings.Split(ops.Attr[string](pass.attrs, sharing.NamesAttr), ",")
	for i := 1; i < len(pass.inputs); i += 2 {
		from := pass.inputs[i+1]
		if v := s.varies(pass.inputs[i]) & s.varies(from); sharing.SumSpansProcesses(v) {
			sources = append(sources, &sharing.Source{Name: names[i/2], Origin: from.origin(s.placed[from.root().number()]), Varies: v, Unused: true})
		}
	}
	sharing.Match(sources)
	for _, source := range sources {
		source.Name = "no use for " + source.Name
	}
	return sources
}

// labelOf returns the series and the label of a gradient's round, if n is one.
func (s *settlement) labelOf(n *Node) (series, label string, ok bool) {
	if n.op != sharing.Sum && !n.spansProcesses() {
		return "", "", false
	}
	series, label, ok = opcore.SplitGradientKey(n.keyOrDefault())
	if from, isSum := n.summedSource(); isSum {
		before, name, _ := strings.Cut(label, opcore.SumLabel)
		if source := s.sources[from]; source != nil {
			name = source.Name
		} else if v := from.origin(s.placed[from.root().number()]).Variable; v != nil {
			name = v.Name
		}
		label = before + opcore.SumLabel + name
	}
	return series, label, ok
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

// settled returns f without marks, as it is for one call.
func (f *Function) settled(r dispatch.DryRun, call ops.Call) (*Function, error) {
	if !slices.ContainsFunc(f.nodes, (*Node).isMark) {
		return f, nil
	}
	s, trial := f.newSettlement(f.bind(call.Inputs)), ops.On(lenient{r}, call.Device)
	unnamed, target := map[int]int{}, sharing.ConstantTarget
	var passes []string
	var labels sharing.Labels
	var refusal error
	hasRounds := false // a gradient's, so far
	settled, err := f.rewrite(func(d ops.Dispatcher, n *Node, copies replay) []ops.Handle {
		inputs := copies.all(n.inputs)
		if number, ok := f.unnamed[n.first]; ok {
			d = numbering{d, unnamed, number}
		} else if series, label, ok := s.labelOf(n); ok && r.Bound() {
			d = sharing.Keyed(d, labels.Unique(opcore.GradientKey(series, label)))
			hasRounds = hasRounds || !n.isMark()
		}
		if !n.isMark() {
			s.placed.set(n, trial.Dispatch(s.placed.call(n)))
			return d.Dispatch(ops.Call{Op: n.op, Attrs: n.attrs, Inputs: inputs})
		}
		if n.op == sharing.PassMark {
			nothing := inputs[0]
			sources, unused := s.match(n), s.unused(n)
			series, _, _ := opcore.SplitGradientKey(sharing.KeyOf(n.attrs))
			for _, source := range unused {
				passes = append(passes, ", with "+source.Name+opcore.OnTape(series))
			}
			if target == sharing.SharedTarget {
				passes = append(passes, ", with a shared target"+opcore.OnTape(series))
			}
			target = sharing.ConstantTarget
			if r.Bound() {
				s.checkTensors(d, n, sources, copies, call.Device, &labels)
			}
			if hasRounds = len(sources) > 0 || hasRounds; r.Bound() && !hasRounds && (len(unused) > 0 || ops.Attr[bool](n.attrs, sharing.MeetsAttr)) {
				// Another process may have one, and must hear that this has none.
				key := opcore.GradientKey(opcore.GradientSeries(""), "no gradient at all")
				nothing, hasRounds = ops.AllReduce(sharing.Keyed(d, key), nothing, collectives.Sum), true
			}
			return []ops.Handle{nothing}
		}
		x := s.placed[n.inputs[0].number()]
		if x == (ops.Handle{}) || !r.HasReplicas(siteOf(x).holder) {
			s.placed[n.first] = x
			return inputs[:1]
		}
		v, err := s.settle(n)
		if refusal = cmp.Or(refusal, err); n.op == sharing.Divide {
			target = sharing.TargetOf(v)
		}
		device := lastingName(siteOf(x).holder)
		s.placed.set(n, expand(ops.On(trial, device), n, x, v))
		d = ops.On(d, device)
		if n.pass() != nil {
			inputs[0] = s.sources[n.inputs[2]].Checked(d, inputs[0])
		}
		return expand(d, n, inputs[0], v)
	})
	if err = cmp.Or(refusal, err); err != nil {
		return nil, err
	}
	slices.Sort(passes)
	// A call that is refused has no plan, and ends the rounds of other processes
	// by the numbers as traced.
	settled.op, settled.unnamed, settled.passes = f.op, unnamed, strings.Join(passes, "")
	return settled, nil
}

// checkTensors issues sharing.CheckTensors for a pass, to the graph that has copies.
// Each source is checked where its sum will be, so that the same ranks meet.
func (s *settlement) checkTensors(d ops.Dispatcher, pass *Node, sources []*sharing.Source, copies replay, callDevice string, labels *sharing.Labels) {
	devices := map[*sharing.Source]string{}
	for _, n := range s.sums[pass] {
		g := n.inputs[0]
		for s.placed[g.number()] == (ops.Handle{}) && len(g.node.inputs) > 0 { // it comes after the mark
			g = g.node.inputs[0]
		}
		if source, h := s.sources[n.inputs[2]], s.placed[g.number()]; source != nil && h != (ops.Handle{}) {
			source.Read = copies[s.valueOfSource(n).number()]
			source.Handle, devices[source] = copies[n.inputs[2].number()], cmp.Or(n.device, callDevice, lastingName(siteOf(h).holder))
		}
	}
	series, _, _ := opcore.SplitGradientKey(sharing.KeyOf(pass.attrs))
	sharing.CheckTensors(d, sources, func(s *sharing.Source) string { return devices[s] },
		func(names []string) string { // all of them, since this round is the first to show that processes differ
			return labels.Unique(opcore.GradientKey(series, "the checksum of "+strings.Join(names, " and ")))
		})
}

// numbering gives an unnamed collective the number of the node that it stands for.
type numbering struct {
	next    ops.Dispatcher
	unnamed map[int]int
	number  int
}

func (m numbering) Dispatch(call ops.Call) []ops.Handle {
	outputs := m.next.Dispatch(call)
	if n := NodeOf(outputs[0]); n != nil && n.spansProcesses() {
		m.unnamed[n.first] = m.number
	}
	return outputs
}

// lenient places nodes that may yet be pruned. One that has no place gets
// zero handles, and is left for the planner to report.
type lenient struct{ dryRun dispatch.DryRun }

func (l lenient) Dispatch(call ops.Call) []ops.Handle {
	if call.Check() == nil {
		if outputs := l.dryRun.Dispatch(call); siteOf(outputs[0]).holder != nil {
			return outputs
		}
	}
	return make([]ops.Handle, call.Outputs())
}
