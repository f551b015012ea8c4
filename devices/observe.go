package devices

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// An observedSink reports how a job ended, before any waiter hears of it.
type observedSink struct {
	dispatch.Sink
	stream context.Context
	device *device
	op     *ops.Op
	began  atomic.Int64 // a cancel may overtake Start
}

func (j *job) observe() {
	j.sink = &observedSink{Sink: j.sink, stream: j.stream, device: j.device, op: j.call.Op}
}

func (s *observedSink) begin() { s.began.Store(int64(s.device.set.observer.Now())) }

func (s *observedSink) Finish(outputs []value, err error) bool {
	if errors.Is(err, dispatch.ErrNoRoom) {
		return s.Sink.Finish(outputs, err)
	}
	d, name := s.device, s.op.Name()
	e := observe.Event{
		Name: name, NameLabel: opsInside.Traits(s.op).Label(name), Device: string(d.short), DeviceLabel: d.label(),
		Began: observe.Moment(s.began.Load()), Err: err,
	}
	for _, v := range outputs {
		e.Bytes += bytesOf(v)
	}
	d.set.observer.Ended(s.stream, &e)
	return s.Sink.Finish(outputs, err)
}

// bytesOf counts every replica's component, and nothing for a variable.
func bytesOf(v value) (bytes int) {
	switch v := v.(type) {
	case *parallelValue:
		for _, component := range v.components {
			bytes += bytesOf(component)
		}
	case *tensor.Tensor, *opaqueValue:
		spec := specOf(v)
		elements, _ := spec.Shape.Elements() // the shape of a value is valid
		bytes = elements * spec.DType.Size()
	}
	return bytes
}

// label is d's name if the engine chose it.
func (d *device) label() string {
	if d.isCPU() || d.isParallel() {
		return string(d.short)
	}
	if d.isRemote() {
		return "remote"
	}
	return "custom"
}

func (d *device) replicaNames() []string {
	names := make([]string, len(d.replicas))
	for i, r := range d.replicas {
		names[i] = string(r.short)
	}
	return names
}

func (s *set) Snapshot() []snapshot.Device {
	s.mu.RLock()
	defer s.mu.RUnlock()
	devices := make([]snapshot.Device, len(s.all))
	for i, d := range s.all {
		devices[i] = snapshot.Device{Name: string(d.short), FullName: d.Name(), Label: d.label(), Queued: d.actor.Queued(), Busy: d.actor.Busy()}
		if d.isParallel() {
			devices[i].Replicas = d.replicaNames()
		}
	}
	return devices
}
