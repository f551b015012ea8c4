package devices

import (
	"fmt"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// This file lists all that a device's actor receives. A message's Route chooses its
// lane in the mailbox, and says whether it is short enough to run on its sender.

// receive is every device's actor. It handles an opMessage itself, because a small op
// runs on its sender, and each frame deeper costs a mispredicted return.
func receive(message messaging.Message) {
	m, ok := message.(*opMessage)
	if !ok {
		message.(interface{ handle() }).handle()
		return
	}
	j, d := m.job, m.device
	switch {
	case !j.live():
	case m.isRoot() && j.variable != nil && !j.variable.admit(j):
	case d.isCPU() && j.traits.Kind == opcore.Compute:
		if err := m.compute(d); err != nil {
			m.blame(err)
		}
	case m.isRoot() && j.assignment != nil && !j.assignment.admit(j):
	case !d.isParallel():
		if err := m.work(d); err != nil {
			m.blame(err)
		}
	case j.traits.Kind == opcore.Unpack:
		j.succeed(d.memberValues(componentsOf(j.inputs[0]))...)
	default:
		next := m.index + 1
		for _, member := range d.members {
			j.messages[next].send()
			next += len(member.seats)
		}
	}
}

// An opMessage brings a job to one device of its layout. A parallel device passes
// it on to its members, and a replica does its share of the op.
type opMessage struct {
	*seat
	job  *job
	done atomic.Bool
	long bool // it must run on the device's worker
}

func (m *opMessage) isRoot() bool { return m.index == 0 }

func (m *opMessage) send() { m.device.actor.Send(m) }

func (m *opMessage) Route() messaging.Route { return messaging.Route{Lane: m.job.lane, Short: !m.long} }

// Fail needs to name no device, for the mailbox's errors do.
func (m *opMessage) Fail(err error) { m.job.Fail(err) }

// Fail is what all of a job's messages do when the mailbox gives up on them.
func (j *job) Fail(err error) { j.fail(fmt.Errorf("%s: %w", j.call.Op.Name(), err)) }

// A commitWrite tells a variable's actor that a job which writes to it has
// succeeded on every replica, or has ended. One job may send both.
type commitWrite job

func (m *commitWrite) Route() messaging.Route {
	return messaging.Route{Lane: m.lane, Short: true, Exempt: true}
}

func (m *commitWrite) Fail(err error) { (*job)(m).Fail(err) }

// A mergeComponents asks a job's first replica to make one tensor of the
// components that all have brought to the host.
type mergeComponents job

// shortMerge is the most elements that a sender compares or joins.
const shortMerge = 2048

func (m *mergeComponents) Route() messaging.Route {
	components := componentsOf(m.outputs[0])
	elements := len(components)
	for _, c := range components {
		elements += min(c.(*tensor.Tensor).Len(), shortMerge)
	}
	return messaging.Route{Lane: m.lane, Short: elements <= shortMerge, Exempt: true}
}

func (m *mergeComponents) Fail(err error) { (*job)(m).Fail(err) }

// A roundEnd asks a replica to make its output from the result of its round.
type roundEnd struct {
	*opMessage
	assemble opcore.Assemble
	result   groups.Result
}

// shortAssembly is the most bytes that a sender concatenates.
const shortAssembly = 8 << 10

func (m roundEnd) Route() messaging.Route {
	size := 0
	for _, part := range m.result.Parts {
		size += len(part)
	}
	return messaging.Route{Lane: m.job.lane, Short: m.device.isCPU() && size <= shortAssembly, Exempt: true}
}

// A resumption brings a replica the output of the round that it waited in.
type resumption struct {
	*runner
	output *tensor.Tensor
}

func (m resumption) Route() messaging.Route {
	return messaging.Route{Lane: m.job.lane, Short: !m.long, Exempt: true}
}

// A continuation goes on with a program that paused for other streams.
type continuation struct{ *runner }

func (m continuation) Route() messaging.Route {
	return messaging.Route{Lane: m.job.lane, Exempt: true, Paused: true}
}
