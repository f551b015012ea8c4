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
	rehearsal dispatch.Rehearsal
	placed    replay
	partOf    []*part // at a node's first number; nil for a parameter
	parts     []*part
	// By a value's number.
	exported   []bool // it is used outside its part
	isVariable []bool
	inPlan     []int // its number in the plan

	result dispatch.Plan
}

type part struct {
	stage int
	host  dispatch.Device // nil for one op that goes alone
	nodes []*Node
}

func (f *Function) plan(r dispatch.Rehearsal, call ops.Call, home dispatch.Device) (*dispatch.Plan, error) {
	p := &planner{
		Function: f, selection: f.simplify(), rehearsal: r, placed: f.bind(call.Inputs), partOf: make([]*part, f.values),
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
		outputs := p.rehearsal.Dispatch(ops.Call{Op: n.op, Attrs: n.attrs, Inputs: p.placed.all(inputs), Device: cmp.Or(n.device, device)})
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
	// After's other inputs may be what no program can take.
	foreign := func(in value) bool { return p.isVariable[in.number()] || !d.Takes(opcore.Compute, 0, p.holder(in)) }
	if kind == opcore.Compute || kind == opcore.Collective || kind == opcore.After && !slices.ContainsFunc(p.inputsOf(n), foreign) {
		return d
	}
	return nil
}

func isConstant(n *Node) bool { return !n.isParam() && n.traits().Kind == opcore.Const }

func (p *planner) divide() {
	type address struct {
		stage int
		host  dispatch.Device
	}
	programs, statefulStage := map[address]*part{}, 0
	for _, n := range p.ops {
		at, inputs := address{host: p.hostOf(n)}, p.inputsOf(n)
		for _, in := range inputs {
			if from := p.partOf[in.node.first]; from != nil && from.host == at.host {
				at.stage = max(at.stage, from.stage)
			} else if from != nil {
				at.stage = max(at.stage, from.stage+1)
			}
		}
		if n.traits().Stateful {
			at.stage = max(at.stage, statefulStage)
		}
		if (at.stage%2 == 1) != (at.host != nil) {
			at.stage++
		}
		if n.traits().Stateful {
			statefulStage = at.stage
		}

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
	inputs, outputs := p.inputsOf(n), n.values()
	var collectives []int
	if spansProcesses(n.op, n.attrs) && part.host == nil {
		collectives = []int{p.roundOf(n)}
	}
	if part.host != nil {
		var source program.Source
		source, inputs, outputs = p.sourceOf(part)
		body := program.Compile(source, p.passesOn(part.host))
		for _, round := range body.Rounds() {
			if spansProcesses(round.Call.Op, round.Call.Attrs) {
				collectives = append(collectives, round.Number)
			}
		}
		call = ops.Call{}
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
		Call: call, Collectives: collectives, Inputs: collect(len(inputs), func(i int) int { return p.inPlan[inputs[i].number()] }),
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

// spansProcesses reports whether a stream that is bound to a node would run an
// op as a round with the other processes.
func spansProcesses(op *ops.Op, attrs ops.Attrs) bool {
	return op != nil && opsInside.Traits(op).Kind == opcore.Collective && ops.Attr[int](attrs, opcore.LevelAttr) <= 0
}

func (p *planner) passesOn(host dispatch.Device) program.Options {
	on := ^p.settings.off
	return program.Options{
		Fold: on&Fold != 0, Fuse: on&Fuse != 0, Reuse: on&ReuseBuffers != 0, Merge: on&MergeAllReduces != 0,
		Replicated: p.rehearsal.HasReplicas(host),
	}
}

// sourceOf describes a program, and lists the values that it takes and gives.
func (p *planner) sourceOf(part *part) (source program.Source, inputs, outputs []value) {
	local := make(map[value]int, len(part.nodes))
	source.Steps, source.Values = make([]program.Step, 0, len(part.nodes)), make([]program.Value, 0, len(part.nodes))
	for _, n := range part.nodes {
		step := program.Step{Node: n.name, Number: p.roundOf(n), Call: ops.Call{Op: n.op, Attrs: n.attrs}, Inputs: make([]int, len(n.inputs)), Outputs: len(n.outputs)}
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
