package scheduler

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A queue is the state that the views of one stream share. Its lock also
// guards its ops. Nothing holds two queues' locks, or calls a job's Start or
// Cancel under one, because those may run other ops.
type queue struct {
	scheduler   *scheduler
	ctx         context.Context
	lane        uint64
	limit       int
	synchronous bool
	misuse      error
	binding     *binding    // nil unless the stream spans processes
	cancelling  atomic.Bool // cancel may hold jobs that have ended since

	mu         sync.Mutex
	room       sync.Cond
	head, tail *issuedOp // the pending ops, in the order of issue
	pending    int
	issued     uint64
	name       string                   // of a bound stream
	unnamed    map[string]variableCount // by type and shape
	turn       *issuedOp                // the earliest pending stateful op
	watched    bool
	unhook     func() bool
	failures   failureLog
}

// interruption returns why pending ops must end, or nil.
func (q *queue) interruption() error {
	if err := errs.FromContext(q.ctx); err != nil {
		return err
	}
	if q.scheduler.closed.Load() {
		return errs.Interrupted
	}
	return nil
}

// refusal returns why no op may be issued, or nil.
func (q *queue) refusal() error {
	if q.scheduler.closed.Load() {
		return errs.Closed
	}
	return errs.FromContext(q.ctx)
}

// constant wraps a host tensor. There is nothing for a device to do.
func (q *queue) constant(call *ops.Call, device dispatch.Device) *issuedOp {
	if err := q.refusal(); err != nil {
		return q.refuse(err)
	}
	value := ops.Attr[*tensor.Tensor](call.Attrs, opcore.ValueAttr)
	t := &issuedOp{queue: q, device: device, kind: opcore.Const, half: opcore.IsHalf(value.DType()), output: value}
	t.done.Store(true)
	q.mu.Lock()
	q.issued++
	t.order = q.issued
	q.mu.Unlock()
	return t
}

// submit makes the issuedOp of a checked call. The caller must launch it, with the
// job if one is returned, which is when it is ready to start.
func (q *queue) submit(call *ops.Call, traits *opcore.Traits, device dispatch.Device, placed bool, span *dispatch.Span) (*issuedOp, dispatch.Job) {
	t := &issuedOp{queue: q, device: device, kind: traits.Kind, stateful: traits.Stateful}
	if t.kind == opcore.CreateVariable {
		t.identity = q.identifyVariable(call.Attrs)
	}
	job, err := device.NewJob(dispatch.Request{
		Context: q.ctx, Lane: q.lane, Closing: &q.scheduler.closed, Op: call.Op, Attrs: call.Attrs,
		Traits: traits, Inputs: len(call.Inputs), Outputs: call.Outputs(), Placed: placed, Span: span, Sink: t,
	})
	if err != nil {
		return q.refuse(err), nil
	}
	t.job = job

	var few [4]source
	later := few[:0]
	for i, h := range call.Inputs {
		node, output := opcore.Handle(h).Node()
		in := node.(*issuedOp)
		if i == 0 || !traits.VariesAsFirst {
			t.varies |= in.Varies(output)
		}
		t.half = t.half || in.half
		if i == 0 && t.kind.KeepsVariable(len(call.Inputs)) {
			t.identity = in.provenance(output).variable
		}
		if from := in.Holder(output); !device.Takes(t.kind, i, from) {
			in, output = q.export(h, from, opcore.Export), 0
			if in.device == nil {
				return in, nil
			}
		}
		if in.done.Load() && in.failure == nil {
			job.SetInput(i, in.Output(output))
			continue
		}
		later = append(later, source{in, edge{t, int32(i), int32(output)}})
		t.foreign = t.foreign || in.queue != q
	}
	t.blockers = int32(len(later))
	t.inferHalf(call, traits)
	if traits.Varies != nil || t.varies != opcore.Nowhere {
		t.inferVaries(call, traits)
	}

	ahead := job.Ahead()
	if ahead != nil {
		if err := q.refusal(); err != nil {
			return q.refuse(err), nil
		}
		for _, s := range later {
			s.op.promise(ahead, s.edge)
		}
		ahead.Send()
	}
	ready, err := q.admit(t)
	if err != nil {
		if ahead != nil {
			job.Abandon(err)
		}
		return q.refuse(err), nil
	}
	if ready {
		return t, job
	}
	for _, s := range later {
		s.op.feed(s.edge)
	}
	return t, nil
}

// launch is apart from submit because a small op runs to its end inside Start,
// and each frame above that costs a mispredicted return.
func launch(t *issuedOp, ready dispatch.Job) *issuedOp {
	if ready != nil {
		ready.Start()
	}
	if !t.done.Load() {
		t.queue.watch()
	}
	return t
}

// export issues the op that brings h, which from holds, to the host.
func (q *queue) export(h ops.Handle, from dispatch.Device, kind opcore.Kind) *issuedOp {
	op := opsInside.Implicit(kind)
	return launch(q.submit(&ops.Call{Op: op, Inputs: []ops.Handle{h}}, opsInside.Traits(op), from, true, nil))
}

// admit waits for room, and makes t pending. It reports whether the caller
// must start t's job.
func (q *queue) admit(t *issuedOp) (ready bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		if err := q.refusal(); err != nil && (!t.endsCall() || q.scheduler.closed.Load()) {
			return false, err
		}
		if q.pending < q.limit {
			break
		}
		q.room.Wait() // a cancel or Close ends the pending ops, and so this wait
	}

	q.issued++
	q.pending++
	t.order, t.prev = q.issued, q.tail
	if q.tail == nil {
		q.head = t
	} else {
		q.tail.next = t
	}
	q.tail = t

	switch {
	case !t.stateful:
	case q.turn == nil:
		q.turn = t
	default:
		t.blockers++
	}
	if t.blockers == 0 {
		t.phase = started
	}
	return t.blockers == 0, nil
}

// remove takes t off the pending list, and returns the stateful op whose
// turn it now is, if that has changed. The caller holds the lock.
func (q *queue) remove(t *issuedOp) (successor *issuedOp) {
	if q.turn == t {
		for successor = t.next; successor != nil && !successor.stateful; {
			successor = successor.next
		}
		q.turn = successor
	}
	if t.prev == nil {
		q.head = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		q.tail = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.prev, t.next = nil, nil

	if q.pending == q.limit {
		q.room.Broadcast()
	}
	q.pending--
	if q.pending == 0 && q.watched {
		q.unwatch()
	}
	return successor
}

// watch lets the context and Close reach the pending ops. An op that ends
// before its issue returns never pays for this.
func (q *queue) watch() {
	q.mu.Lock()
	open := true
	if q.pending > 0 && !q.watched {
		q.watched = true
		open = q.scheduler.enter(q)
		if q.ctx.Done() != nil {
			q.unhook = context.AfterFunc(q.ctx, q.cancel)
		}
	}
	q.mu.Unlock()
	if !open {
		q.cancel()
	}
}

func (q *queue) unwatch() {
	if q.unhook != nil {
		q.unhook()
	}
	q.watched, q.unhook = false, nil
	q.scheduler.leave(q)
}

// cancel ends every pending op. One that waits only for this stream's ops
// is left to them, for their errors say which replicas had not finished.
func (q *queue) cancel() {
	q.cancelling.Store(true)
	cause := q.interruption()
	var jobs []dispatch.Job
	var stranded []*issuedOp
	q.mu.Lock()
	for t := q.head; t != nil; t = t.next {
		switch {
		case t.phase == started:
			jobs = append(jobs, t.job)
		case t.phase == waiting && t.foreign:
			t.phase = doomed
			stranded = append(stranded, t)
		}
	}
	q.mu.Unlock()
	for _, job := range jobs {
		job.Cancel(cause)
	}
	for _, t := range stranded {
		t.Finish(nil, cause)
	}
}

func (q *queue) sync(ctx context.Context) error {
	q.mu.Lock()
	for last := q.issued; q.head != nil && q.head.order <= last; {
		t := q.head
		q.mu.Unlock()
		if !t.await(ctx) {
			return errs.FromContext(ctx)
		}
		q.mu.Lock()
	}
	log := q.failures.take()
	q.mu.Unlock()
	return log.report()
}
