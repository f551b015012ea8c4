package devices

import (
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// A CPU device runs an op's own kernel, on tensors that all CPUs of the process share.

// startCPUs adds CPU:0, which is the host, and the other CPUs of a new set.
func (s *set) startCPUs(count int) error {
	cpus := make([]*device, count)
	s.cores = cores.New(s.rounds.System.Go, func() int { return countBusy(cpus) })
	for i := range cpus {
		cpus[i] = s.newDevice(nameOf(cpuType, i), nil, nil)
		if s.rounds.System.Labelled() {
			cpus[i].profiler = newProfiler(cpus[i])
		}
	}
	s.host = cpus[0]
	return s.add(cpus...)
}

// countBusy includes a CPU whose worker still waits for a core, so that a replica
// which starts first does not take the cores of the others.
func countBusy(cpus []*device) (n int) {
	for _, d := range cpus {
		if d.actor.Busy() {
			n++
		}
	}
	return n
}

func (d *device) isCPU() bool { return d.cpu }

// compute runs the op on a CPU.
func (m *opMessage) compute(d *device) (err error) {
	j := m.job
	if now, err := m.infer(d, len(j.inputs), m.input); !now {
		return err
	}
	if j.traits.Kind == opcore.CreateVariable {
		return m.give(declaration(d.runner), nil)
	}
	var outputs []*tensor.Tensor
	if m.isProfiled() {
		outputs, err = d.runProfiled(j)
	} else {
		outputs, err = d.runner.Run(&j.scope)
	}
	for i, t := range outputs {
		m.setOutput(i, t)
	}
	d.runner.End()
	if err == nil {
		m.finish()
	}
	return err
}
