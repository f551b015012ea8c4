package devices

import (
	"context"
	"runtime/pprof"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// maxProfiled bounds the ops whose labels a CPU keeps ready.
const maxProfiled = 1024

// A profiler names, in pprof labels, the op that a CPU's worker is running. Only that
// worker may use it, since a sender's own labels could not be put back.
type profiler struct {
	device context.Context
	cores  *cores.Pool
	ops    map[string]profiledOp
}

type profiledOp struct {
	labels context.Context
	cores  *cores.Pool
}

func newProfiler(d *device) *profiler {
	labels := pprof.WithLabels(context.Background(), pprof.Labels("troupe.device", string(d.short)))
	return &profiler{labels, d.set.cores, map[string]profiledOp{}}
}

// enter labels the worker, and returns cores whose helpers take the same labels.
func (p *profiler) enter(op *ops.Op) *cores.Pool {
	known, ok := p.ops[op.Name()]
	if !ok {
		if len(p.ops) == maxProfiled {
			clear(p.ops)
		}
		known.labels = pprof.WithLabels(p.device, pprof.Labels("troupe.op", op.Name()))
		known.cores = p.cores.Labelled(known.labels)
		p.ops[op.Name()] = known
	}
	pprof.SetGoroutineLabels(known.labels)
	return known.cores
}

func (p *profiler) leave() { pprof.SetGoroutineLabels(p.device) }

// isProfiled reports whether m, which is for a CPU, is sure to be on a worker that has a profiler.
func (m *opMessage) isProfiled() bool {
	return m.device.profiler != nil && m.long && m.job.traits.Kind != opcore.Collective
}

// runProfiled runs the kernel that d's runner is ready for.
func (d *device) runProfiled(j *job) ([]*tensor.Tensor, error) {
	d.runner.Share(d.profiler.enter(j.call.Op))
	defer d.runner.Share(d.set.cores)
	defer d.profiler.leave()
	return d.runner.Run(&j.scope)
}
