package scheduler

import (
	"fmt"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// A junction waits for its inputs, and gives the first few as they are, on the
// devices where they are. It sends no message. To an op it is both the device
// and the job.
type junction struct {
	dispatch.Device // the call's, for its name
	name            string
	outputs         []passed
	varies          []opcore.Varies // one for each output
	check           func(i int, holder dispatch.Device, v dispatch.Value) error
	parts           []*issuedOp // cancelled if an input fails

	queue  *queue
	sink   dispatch.Sink
	values []dispatch.Value
	ended  atomic.Bool
}

// A passed describes an input that a junction gives.
type passed struct {
	holder dispatch.Device
	provenance
}

func (j *junction) submit(q *queue, call ops.Call) *issuedOp {
	j.queue, j.outputs = q, make([]passed, len(j.varies))
	for i, h := range call.Inputs {
		node, output := opcore.Handle(h).Node()
		if in := node.(*issuedOp); in.device == nil {
			j.Abandon(in.failure.err)
			return q.refuseLike(in)
		} else if i < len(j.outputs) {
			j.outputs[i] = passed{in.Holder(output), in.provenance(output)}
		}
	}
	return launch(q.submit(&call, opsInside.Traits(call.Op), j, false, nil))
}

func (j *junction) Takes(opcore.Kind, int, dispatch.Device) bool     { return true }
func (j *junction) Holder(_ opcore.Kind, output int) dispatch.Device { return j.outputs[output].holder }

func (j *junction) NewJob(r dispatch.Request) (dispatch.Job, error) {
	j.sink, j.values = r.Sink, make([]dispatch.Value, len(j.outputs))
	return j, nil
}

func (j *junction) Ahead() dispatch.Ahead { return nil }

func (j *junction) SetInput(i int, v dispatch.Value) {
	if i < len(j.values) {
		j.values[i] = v
	}
}

// claim reports whether the caller ends j. It takes what j holds, for the
// handles of a call keep its junction alive.
func (j *junction) claim() (values []dispatch.Value, parts []*issuedOp, ok bool) {
	if ok = j.ended.CompareAndSwap(false, true); ok {
		values, parts, j.values, j.parts = j.values, j.parts, nil, nil
	}
	return values, parts, ok
}

func (j *junction) Start() {
	values, _, ok := j.claim()
	if !ok {
		return
	}
	for i := 0; j.check != nil && i < len(values); i++ {
		if err := j.check(i, j.outputs[i].holder, values[i]); err != nil {
			err = fmt.Errorf("%s: %w", j.name, err)
			j.queue.observeRefusal(j.name, opcore.FunctionLabel, err)
			j.sink.Finish(nil, err)
			return
		}
	}
	j.sink.Finish(values, nil)
}

// endsCall reports whether t gathers the results of a call. A cancel reaches it only
// through the call's steps, so a call whose steps have all taken effect succeeds.
func (t *issuedOp) endsCall() bool {
	j, ok := t.device.(*junction)
	return ok && j.check == nil
}

func (j *junction) Cancel(cause error) {
	if j.check == nil { // see endsCall
		j.Start()
	} else if _, _, ok := j.claim(); ok {
		j.sink.Finish(nil, cause)
	}
}

// Abandon cancels what is left of a call that has failed. It spares the
// stateful ops, so that whether one takes effect is not a matter of timing.
func (j *junction) Abandon(cause error) {
	q := j.queue
	var jobs []dispatch.Job
	var stranded []*issuedOp
	q.mu.Lock()
	for _, t := range j.parts {
		switch {
		case t.done.Load() || t.stateful:
		case t.phase == started:
			q.cancelling.Store(true)
			jobs = append(jobs, t.job)
		case t.phase == waiting:
			t.phase = doomed
			stranded = append(stranded, t)
		}
	}
	j.parts, j.values = nil, nil
	q.mu.Unlock()
	for _, t := range stranded {
		t.Finish(nil, abandonment{cause})
	}
	for _, job := range jobs {
		job.Cancel(abandonment{cause})
	}
}

// An abandonment ends one part of a call because another has failed. Sync
// reports only that other.
type abandonment struct{ error }

func (a abandonment) Unwrap() error { return a.error }
