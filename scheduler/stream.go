package scheduler

import (
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

const (
	defaultInFlight = 1024
	maxInFlight     = 1 << 16
)

// An Option configures a stream. A bad one fails every op of that stream.
type Option struct{ apply func(*queue) }

// Synchronous makes each op end before the call that issues it returns.
func Synchronous() Option { return Option{func(q *queue) { q.synchronous = true }} }

// WithInFlightLimit sets how many ops may be pending, from 1 to 65,536. The
// default is 1,024. At the limit, issuing an op waits until one ends, the
// stream's context ends or the engine closes.
func WithInFlightLimit(n int) Option {
	return Option{func(q *queue) {
		if n < 1 || n > maxInFlight {
			q.misuse = errs.Invalid("the limit of ops in flight must be from 1 to %d, not %d", maxInFlight, n)
		}
		q.limit = n
	}}
}

// A Stream runs ops. It is an [ops.Dispatcher].
type Stream struct {
	_         [0]func() // not comparable
	queue     *queue
	placement string
	device    dispatch.Device // what placement names, if it existed at On
}

var errNoEngine = errs.Invalid("the stream was not made by an engine")

// On returns a view of the stream that places ops on the named device. Views
// share their order, limit and errors. With an empty name, each op goes to the
// parallel or custom device that holds its inputs, or else to CPU:0.
//
// Unlike [ops.On], it gives a whole stream, and looks the name up once.
func (s *Stream) On(device string) *Stream {
	if s == nil || s.queue == nil {
		return s
	}
	view := &Stream{queue: s.queue, placement: device}
	if device != "" {
		// An unknown name fails each op, which is where errors are looked for.
		view.device, _ = s.queue.scheduler.devices.Find(device)
	}
	return view
}

// Dispatch issues one op. The functions of package ops call it.
func (s *Stream) Dispatch(call ops.Call) []ops.Handle {
	if s == nil || s.queue == nil {
		return handles(make([]ops.Handle, call.Outputs()), &opcore.Failed{Err: errNoEngine})
	}
	var t *issuedOp
	if f := dispatch.FunctionOf(call.Op); f != nil {
		t = s.callFunction(f, call)
	} else if s.queue.binding == nil {
		t = launch(s.issue(&call, nil))
	} else {
		t = launch(s.issueBound(&call))
	}
	if t.device == nil {
		s.queue.observeRefusedOp(call.Op, t.failure.err)
	}
	if t.mayBeMistaken() {
		t.locate(opcore.Here())
	}
	if s.queue.synchronous {
		t.await(context.Background()) // the stream's context ends the op itself
	}
	if n := call.Outputs(); n > 1 {
		return handles(make([]ops.Handle, n), t)
	}
	return handles(t.handle[:], t)
}

func handles(into []ops.Handle, n opcore.Node) []ops.Handle {
	for i := range into {
		into[i] = ops.Handle(opcore.NewHandle(n, i))
	}
	return into
}

// vet returns the refusal of a call that no device could run, or nil.
func (q *queue) vet(call *ops.Call) *issuedOp {
	err := call.Check()
	if q.misuse != nil {
		err = q.misuse
	}
	if err != nil {
		return q.refuse(err)
	}
	for i, h := range call.Inputs {
		switch in, _ := opcore.Handle(h).Node(); in := in.(type) {
		case *opcore.Failed:
			return q.refuse(in.Err)
		case *issuedOp:
			if in.queue.scheduler != q.scheduler {
				return q.refuse(errs.Invalid("%s: input %d belongs to another engine", call.Op.Name(), i))
			}
			if in.device == nil {
				return q.refuseLike(in)
			}
		default:
			return q.refuse(errs.Invalid("%s: input %d did not come from a stream", call.Op.Name(), i))
		}
	}
	return nil
}

// issue checks and places a call, and hands it to the queue.
func (s *Stream) issue(call *ops.Call, span *dispatch.Span) (*issuedOp, dispatch.Job) {
	q := s.queue
	if refused := q.vet(call); refused != nil {
		return refused, nil
	}
	asked, err := s.asked(call)
	if err != nil {
		return q.refuse(errs.Invalid("%s: %w", call.Op.Name(), err)), nil
	}
	traits := opsInside.Traits(call.Op)
	device, err := q.scheduler.devices.Place(traits.Kind, call.Attrs, call.Inputs, asked)
	if err != nil {
		return q.refuse(errs.Invalid("%s: %w", call.Op.Name(), err)), nil
	}
	if traits.Kind == opcore.Const {
		return q.constant(call, device), nil
	}
	return q.submit(call, traits, device, asked == device, span)
}

// asked returns the device that the call or the view names, or nil.
func (s *Stream) asked(call *ops.Call) (dispatch.Device, error) {
	switch {
	case call.Device != "":
		return s.queue.scheduler.devices.Find(call.Device)
	case s.device != nil || s.placement == "":
		return s.device, nil
	}
	return s.queue.scheduler.devices.Find(s.placement)
}

// Sync waits for the ops issued so far, and returns the failures that no Sync
// has yet reported: the first eight joined, and a count of the rest. An op
// that failed only because an op of this stream did is not counted. Nor is an
// op that was refused at issue, once its error has been read from a handle.
//
// If ctx ends first, Sync returns its error and the ops go on.
func (s *Stream) Sync(ctx context.Context) error {
	switch {
	case s == nil || s.queue == nil:
		return errNoEngine
	case ctx == nil:
		return errs.Invalid("the context is nil")
	case s.queue.misuse != nil:
		return s.queue.misuse
	}
	return s.queue.sync(ctx)
}
