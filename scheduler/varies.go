package scheduler

import (
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// Varies lets a tape tell which tensors are the same on all replicas by
// construction, also if it has not seen the ops that made them.
func (t *issuedOp) Varies(output int) opcore.Varies {
	if j, ok := t.device.(*junction); ok {
		return j.varies[output]
	}
	if t.kind == opcore.Unpack && t.device != nil && !t.queue.hasReplicas(t.Holder(output).Name()) {
		return opcore.Nowhere
	}
	return t.varies
}

// inferVaries starts from what t's inputs vary along.
func (t *issuedOp) inferVaries(call *ops.Call, traits *opcore.Traits) {
	if traits.Varies != nil {
		t.varies = traits.Varies(call.Attrs, t.varies)
	}
	if t.kind != opcore.Unpack && !t.queue.hasReplicas(t.Holder(0).Name()) {
		t.varies = opcore.Nowhere
	}
}

// hasReplicas reports whether an op of this stream on device has more than one
// instance.
func (q *queue) hasReplicas(device string) bool { return q.binding != nil || opcore.IsParallel(device) }
