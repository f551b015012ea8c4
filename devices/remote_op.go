package devices

import (
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file runs a replica's share of an op in another process.

// A remoteSide is the side of a job that is in other processes.
type remoteSide struct {
	work   []remoteWork // by seat
	key    string       // of a collective's rounds
	early  bool         // the work is sent at issue
	sent   bool
	mu     sync.Mutex    // orders sending work against the job's end
	copies []*remoteWork // of the values of an assignment; guarded by mu
}

// A remoteWork is the share of one remote replica. It ends when both the task's answer
// and the job's opMessage have come, so nothing ends before its inputs have.
type remoteWork struct {
	*opMessage
	id       uint64
	inputs   []dispatch.Input // the zero ones are still to be supplied
	outputs  []*dispatch.Remote
	specs    []ops.Spec
	err      error
	arrivals atomic.Int32
	deliver  func(value) // if set, it takes the one output, and the opMessage goes on
}

// copyOp brings a component to a remote replica.
var copyOp, _ = ops.Lookup("Copy")

func (j *job) planRemoteWork() {
	kind := j.traits.Kind
	j.remote.work = make([]remoteWork, len(j.messages))
	j.remote.early = !j.traits.Stateful && (kind == opcore.Compute || kind == opcore.Collective || kind == opcore.Copy)
	for i := range j.messages {
		if m := &j.messages[i]; m.device.isRemote() {
			j.remote.work[i].opMessage, j.remote.work[i].inputs = m, make([]dispatch.Input, len(j.inputs))
		}
	}
}

func (r *remoteSide) each(yield func(*remoteWork) bool) {
	for i := range r.work {
		if w := &r.work[i]; w.opMessage != nil && !yield(w) {
			return
		}
	}
}

func (j *job) Ahead() dispatch.Ahead {
	if j.remote == nil || !j.remote.early {
		return nil
	}
	return j
}

func (j *job) Expect(input int, producer dispatch.Job, output int) {
	from, ok := producer.(*job)
	if !ok || from.remote == nil || !from.remote.early {
		return
	}
	for w := range j.remote.each {
		source := &from.remote.work[0]
		if from.device == j.device {
			source = &from.remote.work[w.index]
		}
		if source.outputs != nil && source.device.task == w.device.task {
			w.inputs[input].Remote = source.outputs[output]
		}
	}
}

func (j *job) Send() {
	for w := range j.remote.each {
		w.send(j.call.Op, j.call.Attrs)
	}
	j.remote.sent = true
}

// supply passes on an input that the work of an early job could not name before.
func (j *job) supply(i int, v value) {
	for w := range j.remote.each {
		if w.inputs[i].Remote != nil {
			continue
		}
		in, ok := inputOf(componentOf(v, w.replica))
		if w.inputs[i] = in; ok && j.remote.sent && w.id != 0 {
			w.device.task.Supply(w.id, i, in)
		}
	}
}

// inputOf reports false for a variable, which Start will refuse.
func inputOf(component value) (in dispatch.Input, ok bool) {
	switch c := component.(type) {
	case *tensor.Tensor:
		return dispatch.Input{Tensor: c}, true
	case *opaqueValue:
		return dispatch.Input{Remote: c.remote, Spec: c.spec}, true
	}
	return in, false
}

func (w *remoteWork) send(op *ops.Op, attrs ops.Attrs) {
	j := w.job
	order := dispatch.Order{Device: w.device.inTask, Op: op, Attrs: attrs, Lane: j.lane, Inputs: w.inputs, Outputs: len(j.outputs)}
	order.Deadline, _ = j.stream.Deadline()
	if order.Rank, order.Size = w.rank(); j.rounds != nil {
		order.Team, order.Key = j.teams.remote[j.teams.places[w.replica].team], j.remote.key
	}
	j.remote.mu.Lock()
	defer j.remote.mu.Unlock()
	if j.ended.Load() {
		return
	}
	var err error
	if w.id, w.outputs, err = w.device.task.Send(&order, w); err != nil {
		w.Receive(nil, err) // the opMessage has yet to arrive, so this ends nothing
	}
}

// Receive is the dispatch.Receipt.
func (w *remoteWork) Receive(specs []ops.Spec, err error) {
	w.specs, w.err = specs, err
	w.arrive()
}

func (w *remoteWork) arrive() {
	switch {
	case w.arrivals.Add(1) != 2:
	case w.err != nil:
		w.blame(w.err)
	case w.deliver != nil:
		w.deliver(&opaqueValue{spec: w.specs[0], remote: w.outputs[0]})
	default:
		for i, spec := range w.specs {
			w.setOutput(i, &opaqueValue{spec: spec, remote: w.outputs[i]})
		}
		w.finish()
	}
}

// cancel cancels the work of a job that has ended.
func (r *remoteSide) cancel(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	cancel := func(w *remoteWork) {
		if w.id != 0 {
			w.device.task.Cancel(w.id, cause)
		}
	}
	for w := range r.each {
		cancel(w)
	}
	for _, w := range r.copies {
		cancel(w)
	}
}

// addCopy returns one more remoteWork for m's replica, whose output goes to deliver.
func (r *remoteSide) addCopy(m *opMessage, deliver func(value)) *remoteWork {
	w := &remoteWork{opMessage: m, deliver: deliver}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.copies = append(r.copies, w)
	return w
}

// runRemotely is work for a remote replica. What needs no elements is done here.
func (m *opMessage) runRemotely(d *device) error {
	j := m.job
	w := &j.remote.work[m.index]
	switch j.traits.Kind {
	case opcore.CreateVariable, opcore.DestroyVariable:
		return m.compute(d)
	case opcore.ReadVariable:
		return m.give(m.input(0), nil)
	case opcore.AssignVariable:
		if now, err := m.infer(d, len(j.inputs), m.input); !now {
			return err
		}
		d.runner.End()
		return w.bring(m.input(1))
	case opcore.After, opcore.Pack:
		return w.bring(m.input(0))
	case opcore.Export, opcore.Fetch, opcore.Join:
		return m.fetch(m.input(0))
	}
	if !j.remote.early {
		for i := range w.inputs {
			w.inputs[i], _ = inputOf(m.input(i))
		}
		w.send(j.call.Op, j.call.Attrs)
	}
	w.arrive()
	return nil
}

// bring gives a component as the output, once the replica holds it.
func (w *remoteWork) bring(component value) error {
	if w.device.holds(component) {
		return w.give(component, nil)
	}
	w.copy(component)
	return nil
}

// holds reports whether the remote device d can use a component where it is.
func (d *device) holds(component value) bool {
	h, ok := component.(*opaqueValue)
	return ok && h.remote != nil && h.remote.Task == d.task && d.deviceType() == cpuType
}

// copy has the replica make its own copy of a component.
func (w *remoteWork) copy(component value) {
	in, _ := inputOf(component)
	w.inputs = []dispatch.Input{in}
	w.send(copyOp, ops.Attrs{})
	w.arrive()
}

// fetch gives a component as the output, once it is on the host.
func (m *opMessage) fetch(component value) error {
	in, _ := inputOf(component)
	if in.Remote == nil {
		return m.give(component, nil)
	}
	in.Remote.Task.Fetch(&m.job.scope, in, func(t *tensor.Tensor, err error) {
		if err := m.give(t, err); err != nil {
			m.blame(err)
		}
	})
	return nil
}
