package devices

import (
	"errors"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// An assignment is what ops.AssignAll adds to its job. The replicas check each
// value and bring it to their device. Once all have, the device's actor swaps in
// every value while it handles one message, so nothing can come between them.
type assignment struct {
	values []value // on a parallel device each is a *parallelValue, which the replicas fill in

	// Only the actor of the job's device uses these.
	variables []*variable // whose writer the job is, or is waiting to be
	awaited   int         // how many of them have another writer first
}

var (
	assignOp, _ = ops.Lookup("AssignVariable")
	assigned    = tensor.Scalar(true)
)

// placeAssignment returns the one device that all the variables are on.
func placeAssignment(variables []ops.Handle, asked *device) (home *device, err error) {
	for i, h := range variables {
		d := holderOf(h)
		if d.isComposite() {
			if d, err = d.choose(asked); err != nil {
				return nil, err
			}
		}
		if i > 0 && d != home {
			return nil, errs.Invalid("variable 0 is on %s and variable %d is on %s, but only those of one device can be assigned all or none",
				home.short, i, d.short)
		}
		home = d
	}
	return home, nil
}

// admit is variable.admit for all of j's variables.
func (a *assignment) admit(j *job) bool {
	if a.variables == nil && !a.queueUp(j) {
		return false
	}
	for i, v := range a.variables {
		if v.destroyed {
			j.fail(j.explain(&opcore.VariableError{Index: i, Err: errDestroyed}))
			return false
		}
		if j.inputs[i] = v.declared; j.device.isParallel() {
			a.values[i] = newParallelValue(len(j.device.replicas))
		}
	}
	return true
}

// queueUp reports whether j is at once the writer of all its variables. It joins
// all their queues in one step, so two jobs are in the same order in every queue
// that they share, and cannot wait for each other.
func (a *assignment) queueUp(j *job) bool {
	a.variables = make([]*variable, 0, len(a.values))
	for i := range a.values {
		v := j.inputs[i].(*variable).on(j.device)
		if n := len(v.waiting); v.writer == j || n > 0 && v.waiting[n-1] == j {
			j.fail(j.explain(errs.Invalid("variable %d is listed twice", i)))
			return false
		}
		if a.variables = append(a.variables, v); !v.acquire(j) {
			a.awaited++
		}
	}
	return a.awaited == 0
}

// stageAll does one replica's share of an assignment.
func (m *opMessage) stageAll(d *device) error {
	j := m.job
	if now, err := m.infer(d, len(j.inputs), m.input); !now {
		return err
	}
	d.runner.End()
	if d.isRemote() {
		m.stageRemotely(d)
		return nil
	}
	n := len(j.assignment.values)
	for i := range n {
		x := m.input(n + i)
		if d.custom != nil {
			var err error
			if x, err = m.stageOnCustom(d, m.input(i).(*opaqueValue), x); err != nil {
				return &opcore.VariableError{Index: i, Err: err}
			}
		}
		m.stage(i, x)
	}
	return m.give(assigned, nil)
}

// stage sets this replica's component of the next value of variable i.
func (m *opMessage) stage(i int, x value) {
	if values := m.job.assignment.values; m.isRoot() {
		values[i] = x
	} else {
		values[i].(*parallelValue).components[m.replica] = x
	}
}

// stageOnCustom shows a custom device the call that Variable.Assign would.
func (m *opMessage) stageOnCustom(d *device, declared *opaqueValue, x value) (value, error) {
	j := m.job
	if err := errs.FromContext(&j.scope); err != nil {
		return nil, err
	}
	x, err := d.copyIn(&j.scope, x)
	if err != nil {
		return nil, err
	}
	in := x.(*opaqueValue)
	output := ops.Spec{DType: in.spec.DType, Shape: append(tensor.Shape{}, in.spec.Shape...)}
	call := &Call{Op: assignOp, Inputs: []Buffer{nil, in.buffer}, Outputs: []ops.Spec{output}, Placed: j.placed, unread: declared}
	call.Replica, call.Replicas = m.rank()
	buffers, err := d.custom.Execute(&j.scope, call)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return in, nil
	case err != nil:
		return nil, err
	case len(buffers) != 1:
		return nil, errs.Invalid("the device's Execute returned %d buffers, not 1", len(buffers))
	}
	return checkBuffer(buffers[0], in.spec, "Execute")
}

// stageRemotely copies to a remote replica the values that it does not hold yet.
func (m *opMessage) stageRemotely(d *device) {
	j, n := m.job, len(m.job.assignment.values)
	var left atomic.Int64
	left.Store(int64(n))
	for i := range n {
		staged := func(x value) {
			if m.stage(i, x); left.Add(-1) == 0 {
				m.setOutput(0, assigned)
				m.finish()
			}
		}
		if x := m.input(n + i); d.holds(x) {
			staged(x)
		} else {
			j.remote.addCopy(m, staged).copy(x)
		}
	}
}
