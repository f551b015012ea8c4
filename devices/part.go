package devices

import (
	"fmt"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// A part is the message that brings a job to one device of its layout.
type part struct {
	*seat
	job  *job
	done atomic.Bool
	long bool // it must run on the device's worker
}

func (p *part) isRoot() bool { return p.index == 0 }

func (p *part) send() { p.device.actor.Send(p) }

func (p *part) Route() messaging.Route { return messaging.Route{Lane: p.job.lane, Short: !p.long} }

// Fail needs to name no device, for the mailbox's errors do.
func (p *part) Fail(err error) { p.job.Fail(err) }

// Fail is what all of a job's messages do when the mailbox gives up on them.
func (j *job) Fail(err error) { j.fail(fmt.Errorf("%s: %w", j.call.Op.Name(), err)) }

// receive is every device's actor. It handles a part itself, because a small op
// runs on its sender, and each frame deeper costs a mispredicted return.
func receive(m messaging.Message) {
	p, ok := m.(*part)
	if !ok {
		m.(interface{ handle() }).handle()
		return
	}
	j, d := p.job, p.device
	switch {
	case !j.live():
	case p.isRoot() && j.variable != nil && !j.variable.admit(j):
	case d.isCPU() && j.traits.Kind == opcore.Compute:
		if err := p.compute(d); err != nil {
			p.blame(err)
		}
	case p.isRoot() && j.assignment != nil && !j.assignment.admit(j):
	case !d.isParallel():
		if err := p.work(d); err != nil {
			p.blame(err)
		}
	case j.traits.Kind == opcore.Unpack:
		j.succeed(d.memberValues(componentsOf(j.inputs[0]))...)
	default:
		next := p.index + 1
		for _, m := range d.members {
			j.parts[next].send()
			next += len(m.seats)
		}
	}
}

// work does a replica's share, or sees to it that it will be done.
func (p *part) work(d *device) error {
	j := p.job
	if j.assignment != nil {
		return p.stageAll(d)
	}
	if d.isRemote() {
		return p.delegate(d)
	}
	switch j.traits.Kind {
	case opcore.PackVariables:
		return p.give(d.packVariables(j.inputs))
	case opcore.Copy, opcore.After, opcore.Pack:
		return p.give(d.copyIn(&j.scope, p.input(0)))
	case opcore.Export, opcore.Fetch, opcore.Join:
		return p.give(d.copyOut(&j.scope, p.input(0)))
	case opcore.Program:
		return p.begin()
	case opcore.Collective:
		if j.rounds[j.teams.places[p.replica].team] != nil {
			return p.joinRound(d)
		}
	}
	if d.custom != nil {
		return p.execute(d)
	}
	return p.compute(d)
}

// compute runs the op on a CPU.
func (p *part) compute(d *device) error {
	j := p.job
	if now, err := p.infer(d, len(j.inputs), p.input); !now {
		return err
	}
	if j.traits.Kind == opcore.CreateVariable {
		return p.give(declaration(d.runner), nil)
	}
	outputs, err := d.runner.Run(&j.scope)
	for i, t := range outputs {
		p.setOutput(i, t)
	}
	d.runner.End()
	if err == nil {
		p.finish()
	}
	return err
}

// infer runs the shape rule, and reports whether the kernel may follow now. If
// it would take too long for a sender, p goes to the worker and starts again.
func (p *part) infer(d *device, inputs int, input func(int) value) (now bool, err error) {
	rank, replicas := p.rank()
	d.runner.Begin(&p.job.call, rank, replicas)
	for i := range inputs {
		switch v := input(i).(type) {
		case *tensor.Tensor:
			d.runner.Add(v)
		case *held:
			d.runner.AddSpec(v.spec.DType, v.spec.Shape)
		}
	}
	short, err := d.runner.Infer()
	if err == nil && (short || p.long) {
		if p.job.reserve == nil {
			return true, nil
		}
		if err = p.job.reserve(d.runner.OutputBytes()); err == nil {
			return true, nil
		}
	}
	d.runner.End()
	if err == nil {
		p.long = true
		p.send()
	}
	return false, err
}

// rank returns the replica's place among those that the op spans.
func (p *part) rank() (rank, replicas int) {
	at := p.job.teams.places[p.replica]
	if r := p.job.reach; r.size > 0 {
		return r.first + at.rank, r.size
	}
	return at.rank, len(p.job.teams.teams[at.team])
}

func (p *part) input(i int) value { return componentOf(p.job.inputs[i], p.replica) }

func (p *part) setOutput(i int, v value) {
	if p.isRoot() {
		p.job.outputs[i] = v
	} else {
		p.job.outputs[i].(*spread).components[p.replica] = v
	}
}

// give finishes with v as the only output, unless there is an error.
func (p *part) give(v value, err error) error {
	if err == nil {
		p.setOutput(0, v)
		p.finish()
	}
	return err
}

func (p *part) finish() {
	p.done.Store(true)
	// Another replica may end the job, and reuse it, once this one has counted.
	if j, replicas := p.job, len(p.job.device.replicas); int(j.finished.Add(1)) == replicas {
		j.conclude()
	}
}

// blame fails the job in this replica's name.
func (p *part) blame(err error) {
	j := p.job
	if p.isRoot() {
		j.fail(j.explain(err))
		return
	}
	j.fail(fmt.Errorf("%s on %s, replica %d of %s: %w", j.call.Op.Name(), p.device.short, p.replica, j.device.short, err))
}
