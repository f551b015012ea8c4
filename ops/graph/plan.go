package graph

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph/internal/program"
)

// A planner divides a function into parts, each of which is one step of a plan.
//
// Parts lie in stages. Programs take the odd stages, and each node joins the
// earliest that has its inputs, so a device gets few. The ops that go alone take
// the even ones, in the order of tracing.
type planner struct {
	*Function
	*selection
	dryRun dispatch.DryRun
	placed replay
	partOf []*part // at a node's first number; nil for a parameter
	parts  []*part
	// By a value's number.
	exported   []bool // it is used outside its part
	isVariable []bool
	inPlan     []int // its number in the plan

	gradientRounds []gradientRound
	result         dispatch.Plan
}

type part struct {
	stage int
	host  dispatch.Device // nil for one op that goes alone
	nodes []*Node
}

func (f *Function) plan(r dispatch.DryRun, call ops.Call, home dispatch.Device) (*dispatch.Plan, error) {
	p := &planner{
		Function: f, selection: f.simplify(r.Bound()), dryRun: r, placed: f.bind(call.Inputs), partOf: make([]*part, f.values),
		exported: make([]bool, f.values), isVariable: make([]bool, f.values), inPlan: make([]int, f.values),
	}
	if err := p.place(call.Device); err != nil {
		return nil, err
	}
	if err := f.checkGradients(p.leavesParallel); err != nil {
		return nil, err
	}
	if err := p.checkVenue(); err != nil {
		return nil, err
	}
	p.divide()
	for i, v := range f.params {
		p.inPlan[v.number()] = i
	}
	p.result.Home, p.result.Values = home, len(f.params)
	for _, part := range p.parts {
		if err := p.emit(part, call.Device); err != nil {
			return nil, err
		}
	}
	p.numberGradientRounds()
	p.findEnds()
	result := p.result // a copy, so that the planner can go
	return &result, nil
}

func (p *planner) inputsOf(n *Node) []value {
	return collect(len(n.inputs), func(i int) value { return p.resolve(n.inputs[i]) })
}

// holder returns nil for a node that will not run.
func (p *planner) holder(v value) dispatch.Device {
	if h := p.placed[p.resolve(v).number()]; h != (ops.Handle{}) {
		return siteOf(h).holder
	}
	return nil
}

func (p *planner) place(device string) error {
	for _, n := range p.ops {
		inputs := p.inputsOf(n)
		outputs := p.dryRun.Dispatch(ops.Call{Op: n.op, Attrs: n.attrs, Inputs: p.placed.all(inputs), Device: cmp.Or(n.device, device)})
		if siteOf(outputs[0]).holder == nil {
			return fmt.Errorf("node %q: %w", n.name, outputs[0].Wait(context.Background()))
		}
		p.placed.set(n, outputs)
		kind := n.traits().Kind
		p.isVariable[n.first] = kind.GivesVariable()
		for _, in := range inputs[:kind.VariableInputs(len(inputs))] {
			p.isVariable[in.number()] = true
		}
	}
	return nil
}

func (p *planner) leavesParallel(n *Node) bool {
	here := p.holder(value{n, 0})
	return here != nil && n.traits().Kind != opcore.Pack && slices.ContainsFunc(n.inputs, func(in value) bool {
		return p.holder(in) != here && opcore.IsParallel(p.holder(in).Name())
	})
}

// hostOf returns the device whose program can hold n, or nil.
func (p *planner) hostOf(n *Node) dispatch.Device {
	d, kind := p.holder(value{n, 0}), n.traits().Kind
	if host, ok := d.(dispatch.Host); !ok || !host.RunsPrograms() || n.traits().Stateful {
		return nil
	}
	if p.dryRun.Bound() && n.isNamed() {
		return nil // a program would wait in it, and another process may begin with another
	}
	// After's other inputs may be what no program can take.
	foreign := func(in value) bool { return p.isVariable[in.number()] || !d.Takes(opcore.Compute, 0, p.holder(in)) }
	if kind == opcore.Compute || kind == opcore.Collective || kind == opcore.After && !slices.ContainsFunc(p.inputsOf(n), foreign) {
		return d
	}
	return nil
}

func isConstant(n *Node) bool { return !n.isParam() && n.traits().Kind == opcore.Const }

// An address is where a node runs: in the program of a host, or with none alone.
type address struct {
	stage int
	host  dispatch.Device
}

// addresses returns one for each node, at its first number. No round of a gradient
// comes before the stage floor.
func (p *planner) addresses(floor int) []address {
	all, statefulStage := make([]address, p.values), 0
	keyStages := map[string]int{} // the collectives of one key take their turns in the order of tracing
	for _, n := range p.ops {
		at := address{host: p.hostOf(n)}
		for _, in := range p.inputsOf(n) {
			if from := all[in.node.first]; from.host == at.host {
				at.stage = max(at.stage, from.stage)
			} else if !in.node.isParam() {
				at.stage = max(at.stage, from.stage+1)
			}
		}
		named := p.dryRun.Bound() && n.isNamed()
		switch {
		case n.traits().Stateful:
			at.stage = max(at.stage, statefulStage)
		case named:
			at.stage = max(at.stage, keyStages[n.key()])
		case n.isGradientRound():
			at.stage = max(at.stage, floor)
		}
		if (at.stage%2 == 1) != (at.host != nil) {
			at.stage++
		}
		if n.traits().Stateful {
			statefulStage = at.stage
		} else if named {
			keyStages[n.key()] = at.stage
		}
		all[n.first] = at
	}
	return all
}

func (p *planner) divide() {
	addresses := p.addresses(0)
	if floor := p.stageOfNamed(addresses); floor > 0 {
		addresses = p.addresses(floor)
	}
	programs := map[address]*part{}
	for _, n := range p.ops {
		at, inputs := addresses[n.first], p.inputsOf(n)
		here := programs[at]
		if here == nil {
			here = &part{stage: at.stage, host: at.host}
			if p.parts = append(p.parts, here); at.host != nil {
				programs[at] = here
			}
		}
		here.nodes, p.partOf[n.first] = append(here.nodes, n), here
		for _, in := range inputs {
			// A program has its own copy of each constant.
			if p.partOf[in.node.first] != here && (here.host == nil || !isConstant(in.node)) {
				p.exported[in.number()] = true
			}
		}
	}
	for _, v := range slices.Concat(p.results, p.targets) {
		p.exported[p.resolve(v).number()] = true
	}
	slices.SortStableFunc(p.parts, func(a, b *part) int { return a.stage - b.stage })
}

// emit adds the step of one part.
func (p *planner) emit(part *part, device string) (err error) {
	n := part.nodes[0]
	call := ops.Call{Op: n.op, Attrs: n.attrs, Device: cmp.Or(n.device, device)}
	inputs, outputs, site := p.inputsOf(n), n.values(), n.site
	var rounds []dispatch.RoundID
	var first string
	addRound := func(id dispatch.RoundID, labels []string, inProgram *dispatch.Round) {
		if len(labels) > 0 {
			first = cmp.Or(first, labels[0])
			p.gradientRounds = append(p.gradientRounds, gradientRound{part.stage, labels, first, len(p.result.Steps), len(rounds), inProgram})
		}
		rounds = append(rounds, id)
	}
	if label := program.GradientLabel(n.op, n.attrs); part.host == nil && label != "" {
		addRound(dispatch.RoundID{}, []string{label}, nil)
	} else if part.host == nil && n.spansProcesses() && !n.isNamed() {
		addRound(dispatch.RoundID{Number: p.unnamed[n.first]}, nil, nil)
	}
	if part.host != nil {
		var source program.Source
		source, inputs, outputs = p.sourceOf(part)
		body := program.Compile(source, p.passesOn(part.host))
		for i := range body.Rounds() {
			if round := &body.Rounds()[i]; opsInside.SpansProcesses(round.Call.Op, round.Call.Attrs) {
				addRound(round.ID, round.Labels, round)
			}
		}
		call, site = ops.Call{}, nil
		call.Device = lastingName(part.host)
		unused := func(*ops.ShapeContext) error { return nil } // each step has its own rule
		if call.Op, err = compound(p.op.Name(), opcore.Program, body, len(inputs), len(source.Outputs), unused); err != nil {
			return err
		}
	} else if isConstant(n) && !p.exported[n.first] {
		return nil
	}
	for i, v := range outputs {
		p.inPlan[v.number()] = p.result.Values + i
	}
	p.result.Values += call.Outputs()
	p.result.Steps = append(p.result.Steps, dispatch.Step{
		Call: call, Rounds: rounds, Site: site, Inputs: collect(len(inputs), func(i int) int { return p.inPlan[inputs[i].number()] }),
	})
	return nil
}

// lastingName leaves out what changes in a local device's name when the engine
// joins a cluster.
func lastingName(d dispatch.Device) string {
	if host, ok := d.(dispatch.Host); !ok || !host.RunsPrograms() {
		return d.Name()
	}
	_, short, _ := strings.Cut(d.Name(), "/device:")
	return short
}

func (p *planner) passesOn(host dispatch.Device) program.Options {
	on := ^p.settings.off
	return program.Options{
		Fold: on&Fold != 0, Fuse: on&Fuse != 0, Reuse: on&ReuseBuffers != 0, Merge: on&MergeAllReduces != 0,
		Replicated: p.dryRun.HasReplicas(host), Bound: p.dryRun.Bound(),
	}
}

// sourceOf describes a program, and lists the values that it takes and gives.
func (p *planner) sourceOf(part *part) (source program.Source, inputs, outputs []value) {
	local := make(map[value]int, len(part.nodes))
	source.Steps, source.Values = make([]program.Step, 0, len(part.nodes)), make([]program.Value, 0, len(part.nodes))
	for _, n := range part.nodes {
		step := program.Step{Node: n.name, Site: n.site, Number: p.unnamed[n.first], Call: ops.Call{Op: n.op, Attrs: n.attrs}, Inputs: make([]int, len(n.inputs)), Outputs: len(n.outputs)}
		for i, in := range p.inputsOf(n) {
			number, seen := local[in]
			if !seen {
				number = source.Add(in.spec(), isConstant(in.node))
				if local[in] = number; !isConstant(in.node) {
					source.Inputs, inputs = append(source.Inputs, number), append(inputs, in)
				}
			}
			step.Inputs[i] = number
		}
		step.First = len(source.Values)
		for _, v := range n.values() {
			if local[v] = source.Add(v.spec(), false); p.exported[v.number()] {
				source.Outputs, outputs = append(source.Outputs, local[v]), append(outputs, v)
			}
		}
		source.Steps = append(source.Steps, step)
	}
	if len(outputs) == 0 { // an op needs one, and the call waits for it
		source.Outputs = []int{len(source.Values) - 1}
	}
	return source, inputs, outputs
}

func (p *planner) findEnds() {
	plan, awaited := &p.result, make([]bool, p.result.Values)
	for _, v := range p.results {
		v = p.resolve(v)
		plan.Ends = append(plan.Ends, p.inPlan[v.number()])
		plan.Varies = append(plan.Varies, siteOf(p.placed[v.number()]).varies)
		awaited[p.inPlan[v.number()]] = true
	}
	end := plan.Values
	for _, step := range slices.Backward(plan.Steps) {
		first := end - step.Call.Outputs()
		if !slices.Contains(awaited[first:end], true) {
			plan.Ends = append(plan.Ends, first)
		}
		for _, in := range step.Inputs {
			awaited[in] = true
		}
		end = first
	}
}
