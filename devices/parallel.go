package devices

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A parallel device runs no kernel. Its actor passes each op on to its members, and
// keeps its mirrored and sharded variables.

// maxDepth is how deep parallel devices may nest.
const maxDepth = 8

func (d *device) isParallel() bool { return d.members != nil }

func (d *device) Members() (members []dispatch.Device) {
	for _, m := range d.members {
		members = append(members, m)
	}
	return members
}

func (s *set) AddParallel(names []string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(names) == 0 {
		return "", errs.Invalid("a parallel device needs at least one member")
	}
	var members []*device
	reached := map[*device]bool{}
	for _, name := range names {
		m, err := s.find(name)
		if err != nil {
			return "", err
		}
		if m.depth == maxDepth {
			return "", errs.Invalid("parallel devices can nest at most %d deep", maxDepth)
		}
		// One actor cannot run two replicas at the same time.
		for _, r := range m.replicas {
			if reached[r] {
				return "", errs.Invalid("a parallel device cannot have %s as a replica twice", r.short)
			}
			reached[r] = true
		}
		members = append(members, m)
	}
	d := s.newDevice(nameOf(parallelType, s.parallels), nil, members)
	if err := s.add(d); err != nil {
		return "", err
	}
	s.parallels++
	return d.Name(), nil
}

// A parallelValue has a component for each replica, depth first.
type parallelValue struct {
	components []value
	few        [2]value
}

func newParallelValue(replicas int) *parallelValue {
	s := new(parallelValue)
	s.components = sized(s.few[:], replicas)
	return s
}

// componentOf returns what one replica sees of v.
func componentOf(v value, replica int) value {
	if s, ok := v.(*parallelValue); ok {
		return s.components[replica]
	}
	return v
}

func componentsOf(v value) []value {
	switch v := v.(type) {
	case *parallelValue:
		return v.components
	case *variable:
		return componentsOf(v.declared)
	}
	return []value{v}
}

func checkPack(d *device, components []ops.Handle) error {
	switch {
	case d == nil || !d.isParallel():
		return errs.Invalid("the op must be placed on a parallel device")
	case len(components) != len(d.members):
		return errs.Invalid("%s takes %d components, not %d", d.short, len(d.members), len(components))
	}
	for i, h := range components {
		if from := holderOf(h); from.isParallel() && from != d.members[i] {
			return errs.Invalid("component %d is for %s, but it is a parallel tensor on %s", i, d.members[i].short, from.short)
		}
	}
	return nil
}

// pack lays out one value for each member as one for each replica.
func (d *device) pack(values []value) (*parallelValue, error) {
	packed := newParallelValue(len(d.replicas))
	components := packed.components[:0]
	for i, m := range d.members {
		for replica := range m.replicas {
			components = append(components, componentOf(values[i], replica))
		}
		if first, this := specOf(components[0]).DType, specOf(components[len(components)-1]).DType; this != first {
			return nil, errs.Invalid("component 0 holds %v, but component %d holds %v", first, i, this)
		}
	}
	return packed, nil
}

func checkUnpack(d *device, count int) error {
	switch {
	case !d.isParallel():
		return errs.Invalid("the tensor is on %s, which is not a parallel device", d.short)
	case count != len(d.members):
		return errs.Invalid("a tensor on %s has %d components, not %d", d.short, len(d.members), count)
	}
	return nil
}

// memberValues divides the components of a tensor on d among d's members.
func (d *device) memberValues(components []value) []value {
	values := make([]value, len(d.members))
	for i, m := range d.members {
		values[i] = components[0]
		if m.isParallel() { // a copy, so that one member does not keep the others' tensors alive
			values[i] = &parallelValue{components: slices.Clone(components[:len(m.replicas)])}
		}
		components = components[len(m.replicas):]
	}
	return values
}

func (m *mergeComponents) handle() {
	j := (*job)(m)
	if !j.live() {
		return
	}
	if t, err := m.result(); err != nil {
		j.fail(j.explain(err))
	} else {
		j.succeed(t)
	}
}

func (m *mergeComponents) result() (*tensor.Tensor, error) {
	if m.traits.Kind == opcore.Export {
		return m.device.Tensor(m.outputs[0])
	}
	components := componentsOf(m.outputs[0])
	runner := m.device.replicas[0].runner
	runner.Begin(&m.call, 0, len(components))
	defer runner.End()
	for _, c := range components {
		runner.Add(c.(*tensor.Tensor))
	}
	if _, err := runner.Infer(); err != nil {
		return nil, err
	}
	outputs, err := runner.Run(&m.scope)
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}

// checkTypes keeps a user's shape rule from giving replicas different types.
func (j *job) checkTypes() error {
	if j.traits.Builtin || !j.device.isParallel() {
		return nil
	}
	for i, v := range j.outputs {
		components := componentsOf(v)
		for _, c := range components {
			if first, this := specOf(components[0]).DType, specOf(c).DType; this != first {
				return errs.Invalid("output %d holds %v on one replica and %v on another", i, first, this)
			}
		}
	}
	return nil
}

// memberName names one of d's members in print: in full only if d spans tasks.
func (d *device) memberName(member *device) string {
	switch {
	case slices.ContainsFunc(d.replicas, func(r *device) bool { return r.task != d.replicas[0].task }):
		return member.Name()
	case member.isRemote():
		return member.inTask
	}
	return string(member.short)
}

// list names some of d's replicas, for an error.
func (d *device) list(replicas []int) string {
	const most = 8
	var names []string
	for _, r := range replicas[:min(len(replicas), most)] {
		names = append(names, string(d.replicas[r].short))
	}
	if len(replicas) > most {
		names = append(names, fmt.Sprintf("and %d more", len(replicas)-most))
	}
	return strings.Join(names, ", ")
}
