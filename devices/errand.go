package devices

import (
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// away is the side of a job that is in other processes.
type away struct {
	errands []errand // by seat
	key     string   // of a collective's rounds
	early   bool     // the errands are sent at issue
	sent    bool
	mu      sync.Mutex // orders sending an errand against the job's end
	copies  []*errand  // of the values of an assignment; guarded by mu
}

// An errand is the work of one remote replica. It ends when both the task's answer
// and the job's part have come, so nothing ends before its inputs have.
type errand struct {
	*part
	id       uint64
	inputs   []dispatch.Input // the zero ones are still to be supplied
	outputs  []*dispatch.Remote
	specs    []ops.Spec
	err      error
	arrivals atomic.Int32
	deliver  func(value) // if set, it takes the one output, and the part goes on
}

// copyOp brings a component to a remote replica.
var copyOp, _ = ops.Lookup("Copy")

func (j *job) planErrands() {
	kind := j.traits.Kind
	j.away.errands = make([]errand, len(j.parts))
	j.away.early = !j.traits.Stateful && (kind == opcore.Compute || kind == opcore.Collective || kind == opcore.Copy)
	for i := range j.parts {
		if p := &j.parts[i]; p.device.isRemote() {
			j.away.errands[i].part, j.away.errands[i].inputs = p, make([]dispatch.Input, len(j.inputs))
		}
	}
}

func (a *away) each(yield func(*errand) bool) {
	for i := range a.errands {
		if e := &a.errands[i]; e.part != nil && !yield(e) {
			return
		}
	}
}

func (j *job) Ahead() dispatch.Ahead {
	if j.away == nil || !j.away.early {
		return nil
	}
	return j
}

func (j *job) Expect(input int, producer dispatch.Job, output int) {
	from, ok := producer.(*job)
	if !ok || from.away == nil || !from.away.early {
		return
	}
	for e := range j.away.each {
		source := &from.away.errands[0]
		if from.device == j.device {
			source = &from.away.errands[e.index]
		}
		if source.outputs != nil && source.device.task == e.device.task {
			e.inputs[input].Remote = source.outputs[output]
		}
	}
}

func (j *job) Send() {
	for e := range j.away.each {
		e.send(j.call.Op, j.call.Attrs)
	}
	j.away.sent = true
}

// supply passes on an input that the errands of an early job could not name before.
func (j *job) supply(i int, v value) {
	for e := range j.away.each {
		if e.inputs[i].Remote != nil {
			continue
		}
		in, ok := inputOf(componentOf(v, e.replica))
		if e.inputs[i] = in; ok && j.away.sent && e.id != 0 {
			e.device.task.Supply(e.id, i, in)
		}
	}
}

// inputOf reports false for a variable, which Start will refuse.
func inputOf(component value) (in dispatch.Input, ok bool) {
	switch c := component.(type) {
	case *tensor.Tensor:
		return dispatch.Input{Tensor: c}, true
	case *held:
		return dispatch.Input{Remote: c.remote, Spec: c.spec}, true
	}
	return in, false
}

func (e *errand) send(op *ops.Op, attrs ops.Attrs) {
	j := e.job
	order := dispatch.Order{Device: e.device.inTask, Op: op, Attrs: attrs, Lane: j.lane, Inputs: e.inputs, Outputs: len(j.outputs)}
	order.Deadline, _ = j.stream.Deadline()
	if order.Rank, order.Size = e.rank(); j.rounds != nil {
		order.Team, order.Key = j.teams.remote[j.teams.places[e.replica].team], j.away.key
	}
	j.away.mu.Lock()
	defer j.away.mu.Unlock()
	if j.ended.Load() {
		return
	}
	var err error
	if e.id, e.outputs, err = e.device.task.Send(&order, e); err != nil {
		e.Receive(nil, err) // the part has yet to arrive, so this ends nothing
	}
}

// Receive is the dispatch.Receipt.
func (e *errand) Receive(specs []ops.Spec, err error) {
	e.specs, e.err = specs, err
	e.arrive()
}

func (e *errand) arrive() {
	switch {
	case e.arrivals.Add(1) != 2:
	case e.err != nil:
		e.blame(e.err)
	case e.deliver != nil:
		e.deliver(&held{spec: e.specs[0], remote: e.outputs[0]})
	default:
		for i, spec := range e.specs {
			e.setOutput(i, &held{spec: spec, remote: e.outputs[i]})
		}
		e.finish()
	}
}

// recall cancels the errands of a job that has ended.
func (a *away) recall(cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	cancel := func(e *errand) {
		if e.id != 0 {
			e.device.task.Cancel(e.id, cause)
		}
	}
	for e := range a.each {
		cancel(e)
	}
	for _, e := range a.copies {
		cancel(e)
	}
}

// addCopy returns one more errand for p's replica, whose output goes to deliver.
func (a *away) addCopy(p *part, deliver func(value)) *errand {
	e := &errand{part: p, deliver: deliver}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.copies = append(a.copies, e)
	return e
}

// delegate is work for a remote replica. What needs no elements is done here.
func (p *part) delegate(d *device) error {
	j := p.job
	e := &j.away.errands[p.index]
	switch j.traits.Kind {
	case opcore.CreateVariable, opcore.DestroyVariable:
		return p.compute(d)
	case opcore.ReadVariable:
		return p.give(p.input(0), nil)
	case opcore.AssignVariable:
		if now, err := p.infer(d, len(j.inputs), p.input); !now {
			return err
		}
		d.runner.End()
		return e.bring(p.input(1))
	case opcore.After, opcore.Pack:
		return e.bring(p.input(0))
	case opcore.Export, opcore.Fetch, opcore.Join:
		return p.fetch(p.input(0))
	}
	if !j.away.early {
		for i := range e.inputs {
			e.inputs[i], _ = inputOf(p.input(i))
		}
		e.send(j.call.Op, j.call.Attrs)
	}
	e.arrive()
	return nil
}

// bring gives a component as the output, once the replica holds it.
func (e *errand) bring(component value) error {
	if e.device.holds(component) {
		return e.give(component, nil)
	}
	e.copy(component)
	return nil
}

// holds reports whether the remote device d can use a component where it is.
func (d *device) holds(component value) bool {
	h, ok := component.(*held)
	return ok && h.remote != nil && h.remote.Task == d.task && d.deviceType() == cpuType
}

// copy has the replica make its own copy of a component.
func (e *errand) copy(component value) {
	in, _ := inputOf(component)
	e.inputs = []dispatch.Input{in}
	e.send(copyOp, ops.Attrs{})
	e.arrive()
}

// fetch gives a component as the output, once it is on the host.
func (p *part) fetch(component value) error {
	in, _ := inputOf(component)
	if in.Remote == nil {
		return p.give(component, nil)
	}
	in.Remote.Task.Fetch(&p.job.scope, in, func(t *tensor.Tensor, err error) {
		if err := p.give(t, err); err != nil {
			p.blame(err)
		}
	})
	return nil
}
