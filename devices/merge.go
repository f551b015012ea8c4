package devices

import (
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// A merge asks a job's first replica to make one tensor of the components that
// all have brought to the host.
type merge job

// shortMerge is the most elements that a sender compares or joins.
const shortMerge = 2048

func (m *merge) Route() messaging.Route {
	components := componentsOf(m.outputs[0])
	elements := len(components)
	for _, c := range components {
		elements += min(c.(*tensor.Tensor).Len(), shortMerge)
	}
	return messaging.Route{Lane: m.lane, Short: elements <= shortMerge, Exempt: true}
}

func (m *merge) Fail(err error) { (*job)(m).Fail(err) }

func (m *merge) handle() {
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

func (m *merge) result() (*tensor.Tensor, error) {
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
