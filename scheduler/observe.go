package scheduler

import (
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/ops"
)

// observeRefusal reports an op that no device took. Devices report the rest.
func (q *queue) observeRefusal(name, label string, err error) {
	if o := q.scheduler.observer; o != nil {
		o.Ended(q.ctx, &observe.Event{Name: name, NameLabel: label, DeviceLabel: "none", Err: err})
	}
}

func (q *queue) observeRefusedOp(op *ops.Op, err error) {
	if op == nil || op.Name() == "" {
		q.observeRefusal("unknown", "unknown", err)
	} else {
		q.observeRefusal(op.Name(), opsInside.Traits(op).Label(op.Name()), err)
	}
}
