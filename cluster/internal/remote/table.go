package remote

import (
	"context"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

var errNoTensor = errs.New(errs.FailedPrecondition, "the worker no longer holds the tensor")

// A slot is one entry of a client's table: a tensor, its error, or neither yet.
type slot struct {
	holder   dispatch.Device
	value    dispatch.Value
	err      error
	bytes    int64
	released bool
	waiting  []waiter
}

type waiter struct {
	op    *operation
	input int
}

func (s *clientState) release(id uint64) {
	if sl := s.table[id]; sl != nil {
		delete(s.table, id)
		sl.released = true
		s.account.add(-sl.bytes, false)
	}
}

// A sink passes the end of a job to its clientState's actor.
type sink struct {
	state *clientState
	done  func(outputs []dispatch.Value, err error)
}

func (k sink) Finish(outputs []dispatch.Value, err error) (forgotten bool) {
	k.state.tell(func() { k.done(outputs, err) })
	return false // so the job is not reused, and outputs stay as they are
}

// onHost has the actor call done with a finished slot's tensor.
func (s *clientState) onHost(sl *slot, done func(*tensor.Tensor, error)) {
	if sl.holder.Readable(sl.value) {
		done(sl.holder.Tensor(sl.value))
		return
	}
	export := opsInside.Implicit(opcore.Export)
	job, err := sl.holder.NewJob(dispatch.Request{
		Context: s.running.ctx, Lane: s.lanes, Closing: &s.closing, Op: export, Traits: opsInside.Traits(export), Inputs: 1, Outputs: 1, Placed: true,
		Sink: sink{s, func(outputs []dispatch.Value, err error) {
			if err != nil {
				done(nil, err)
			} else {
				done(outputs[0].(*tensor.Tensor), nil)
			}
		}},
	})
	if err != nil {
		done(nil, err)
		return
	}
	job.SetInput(0, sl.value)
	job.Start()
}

// serveTensors answers a tensorMover until either end is done.
func (s *clientState) serveTensors(c *secure.Conn) {
	defer c.Close()
	defer context.AfterFunc(s.running.ctx, func() { c.Close() })()
	watched := watchedConn{c, silenceLimit(time.Duration(s.pipe.limit.Load()))} // but it may be idle between requests
	for err := error(nil); err == nil; {
		var r *reader
		if r, err = readFrame(c); err != nil {
			return
		}
		switch r.uint() {
		case downloadRequest:
			err = s.sendTensor(watched, r)
		case uploadRequest:
			err = s.receiveTensor(watched, r)
		default:
			return
		}
	}
}

// askActor runs f on the actor, and waits for what it passes to reply.
func askActor[T any](s *clientState, f func(reply func(T, error))) (T, error) {
	var value T
	var failure error
	done := make(chan struct{})
	s.tell(func() { f(func(v T, err error) { value, failure = v, err; close(done) }) })
	select {
	case <-done:
		return value, failure
	case <-s.running.ctx.Done():
		return *new(T), context.Cause(s.running.ctx)
	}
}

func (s *clientState) sendTensor(c watchedConn, r *reader) error {
	id, stop := r.uint(), c.keepAlive()
	t, refusal := askActor(s, func(reply func(*tensor.Tensor, error)) {
		if sl := s.table[id]; sl == nil || sl.holder == nil {
			reply(nil, errNoTensor)
		} else {
			s.onHost(sl, reply)
		}
	})
	stop()
	if err := answer(c, refusal); err != nil || refusal != nil {
		return err
	}
	return writeElements(c, t)
}

func (s *clientState) receiveTensor(c watchedConn, r *reader) error {
	id, input, spec := r.uint(), r.upTo(maxRecord), r.spec()
	if r.err != nil {
		return r.err
	}
	stop := c.keepAlive()
	op, refusal := askActor(s, func(reply func(*operation, error)) {
		if op := s.operations[id]; op != nil && input < len(op.inputs) && op.inputs[input].kind == uploaded {
			op.inputs[input].kind = inline // it comes once
			op.lifetime()
			reply(op, nil)
		} else {
			reply(nil, errs.New(context.Canceled, "the op has ended"))
		}
	})
	var t *tensor.Tensor
	if refusal == nil {
		refusal = op.makeRoom(bytesOf(spec))
	}
	if refusal == nil {
		t, refusal = allocate(spec)
	}
	stop()
	if err := answer(c, refusal); err != nil || refusal != nil {
		return err
	}
	err := readElements(c, t)
	if err != nil {
		err = errs.New(errs.Unavailable, "receiving a tensor: %v", err)
	}
	s.tell(func() { op.receive(input, t, err) })
	return err
}
