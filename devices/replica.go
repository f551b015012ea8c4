package devices

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// This file has what every kind of replica does with an opMessage.

// work does a replica's share, or sees to it that it will be done.
func (m *opMessage) work(d *device) error {
	j := m.job
	if j.assignment != nil {
		return m.stageAll(d)
	}
	if d.isRemote() {
		return m.runRemotely(d)
	}
	switch j.traits.Kind {
	case opcore.PackVariables:
		return m.give(d.packVariables(j.inputs))
	case opcore.Copy, opcore.After, opcore.Pack:
		return m.give(d.copyIn(&j.scope, m.input(0)))
	case opcore.Export, opcore.Fetch, opcore.Join:
		return m.give(d.copyOut(&j.scope, m.input(0)))
	case opcore.Program:
		return m.begin()
	case opcore.Collective:
		if j.rounds[j.teams.places[m.replica].team] != nil {
			return m.joinRound(d)
		}
	}
	if d.custom != nil {
		return m.runOnCustom(d)
	}
	return m.compute(d)
}

// infer runs the shape rule, and reports whether the kernel may follow now. If
// it would take too long for a sender, m goes to the worker and starts again.
func (m *opMessage) infer(d *device, inputs int, input func(int) value) (now bool, err error) {
	rank, replicas := m.rank()
	d.runner.Begin(&m.job.call, rank, replicas)
	for i := range inputs {
		switch v := input(i).(type) {
		case *tensor.Tensor:
			d.runner.Add(v)
		case *opaqueValue:
			d.runner.AddSpec(v.spec.DType, v.spec.Shape)
		}
	}
	short, err := d.runner.Infer()
	if err == nil && (short || m.long) {
		if m.job.reserve == nil {
			return true, nil
		}
		if err = m.job.reserve(d.runner.OutputBytes()); err == nil {
			return true, nil
		}
	}
	d.runner.End()
	if err == nil {
		m.long = true
		m.send()
	}
	return false, err
}

// rank returns the replica's place among those that the op spans.
func (m *opMessage) rank() (rank, replicas int) {
	at := m.job.teams.places[m.replica]
	if r := m.job.global; r.size > 0 {
		return r.first + at.rank, r.size
	}
	return at.rank, len(m.job.teams.teams[at.team])
}

func (m *opMessage) input(i int) value { return componentOf(m.job.inputs[i], m.replica) }

func (m *opMessage) setOutput(i int, v value) {
	if m.isRoot() {
		m.job.outputs[i] = v
	} else {
		m.job.outputs[i].(*parallelValue).components[m.replica] = v
	}
}

// give finishes with v as the only output, unless there is an error.
func (m *opMessage) give(v value, err error) error {
	if err == nil {
		m.setOutput(0, v)
		m.finish()
	}
	return err
}

func (m *opMessage) finish() {
	m.done.Store(true)
	// Another replica may end the job, and reuse it, once this one has counted.
	if j, replicas := m.job, len(m.job.device.replicas); int(j.finished.Add(1)) == replicas {
		j.conclude()
	}
}

// blame fails the job in this replica's name.
func (m *opMessage) blame(err error) {
	j := m.job
	if m.isRoot() {
		j.fail(j.explain(err))
		return
	}
	j.fail(fmt.Errorf("%s on %s, replica %d of %s: %w", j.call.Op.Name(), m.device.short, m.replica, j.device.short, err))
}
