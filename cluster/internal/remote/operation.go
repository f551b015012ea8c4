package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// opsInside is the side of package ops that only this module sees.
var opsInside = ops.Internal(seal.Key{})

// maxOperations bounds the orders of one client that have not ended.
const maxOperations = 1 << 18

var (
	// anInput stands for an input when a call is checked.
	anInput = ops.Handle(opcore.NewHandle(new(opcore.Failed), 0))
	// An update is arithmetic here: the client keeps the variable.
	updateTraits = opcore.Traits{Kind: opcore.Compute, Builtin: true}
)

// An operation is an order that a worker has taken. Only its clientState's actor uses it.
type operation struct {
	order
	state   *clientState
	call    ops.Call
	traits  *opcore.Traits
	on      dispatch.Device
	seat    groups.Scope // its side of a round, or nil
	expires time.Time

	values  []dispatch.Value
	missing int
	slots   []*slot
	job     dispatch.Job
	ended   bool

	claim   claim
	wanted  atomic.Int64 // by its outputs, when they did not fit
	prepaid bool

	ctx  context.Context // nil until a goroutine works for it
	stop context.CancelFunc
}

func (s *clientState) begin(r *reader) {
	op := &operation{state: s}
	if r.order(&op.order); r.err != nil || op.id < s.next {
		r.fail()
		return
	}
	s.next, s.operations[op.id] = op.id+uint64(op.outputs), op
	op.slots = make([]*slot, op.outputs)
	for i := range op.slots {
		op.slots[i] = new(slot)
		s.table[op.id+uint64(i)] = op.slots[i]
	}
	if err := op.check(); err != nil {
		op.end(nil, err)
		return
	}
	op.values, op.missing = make([]dispatch.Value, len(op.inputs)), len(op.inputs)+1
	for i := range op.inputs {
		if !op.ended {
			op.obtain(i)
		}
	}
	op.countDown()
}

func (op *operation) check() (err error) {
	s := op.state
	if op.team != 0 {
		if team := s.teams.find(op.team); team != nil {
			op.seat = team.seat(op.key, op.rank)
		}
		if op.seat == nil {
			return errs.New(errs.Unavailable, "another replica's task is lost")
		}
	}
	if len(s.operations) > maxOperations {
		return errs.New(errs.ResourceExhausted, "the client already has %d ops pending on the worker", maxOperations)
	}
	if op.on = s.devices[op.device]; op.on == nil {
		return errs.Invalid("the worker has no device %q", op.device)
	}
	if op.call.Op, err = ops.Lookup(op.op); err != nil {
		return errs.New(errs.NotFound, "the worker's program has not registered an op named %q", op.op)
	}
	op.call.Attrs, op.call.Inputs = op.attrs, slices.Repeat([]ops.Handle{anInput}, len(op.inputs))
	if err := op.call.Check(); err != nil {
		return errs.Invalid("the worker defines the op differently: %w", err)
	}
	if n := op.call.Outputs(); n != op.outputs {
		return errs.Invalid("the worker defines the op differently: it has %d outputs, not %d", n, op.outputs)
	}
	if op.timeout > 0 {
		op.expires = time.Now().Add(op.timeout)
	}
	switch op.traits = opsInside.Traits(op.call.Op); op.traits.Kind {
	case opcore.UpdateVariable:
		op.traits = &updateTraits
	case opcore.Collective:
		if (op.size > 1) != (op.seat != nil) {
			return errMalformed
		}
	case opcore.Compute, opcore.Copy:
	default:
		return errs.Invalid("a worker does not run %q", op.op)
	}
	return nil
}

// supply reports false unless the input was still to come.
func (op *operation) supply(input int, from *source) bool {
	if input >= len(op.inputs) || op.inputs[input].kind != later {
		return false
	}
	op.inputs[input] = *from
	op.obtain(input)
	return true
}

// obtain sees to it that an input arrives.
func (op *operation) obtain(i int) {
	s := op.state
	switch from := op.inputs[i]; from.kind {
	case inline:
		op.receive(i, from.tensor, nil)
	case uploaded:
		s.pipe.say(readyRecord, op.id, uint64(i))
	case pulled:
		ctx, mover := op.lifetime(), s.moverTo(from.from)
		id, spec := from.id, from.spec
		s.running.spawn(func() {
			t, err := mover.download(ctx, id, spec, func() error { return op.makeRoom(bytesOf(spec)) })
			s.tell(func() { op.receive(i, t, err) })
		})
	case inTable:
		switch sl := s.table[from.id]; {
		case sl == nil:
			op.end(nil, errNoTensor)
		case sl.holder == nil && sl.err == nil:
			sl.waiting = append(sl.waiting, waiter{op, i})
		default:
			op.take(i, sl)
		}
	}
}

// take uses a slot that has been filled.
func (op *operation) take(i int, sl *slot) {
	switch {
	case op.ended:
	case sl.err != nil:
		op.end(nil, sl.err)
	case op.on.Takes(op.traits.Kind, i, sl.holder):
		op.values[i] = sl.value
		op.countDown()
	default:
		op.state.onHost(sl, func(t *tensor.Tensor, err error) { op.receive(i, t, err) })
	}
}

func (op *operation) receive(i int, t *tensor.Tensor, err error) {
	switch {
	case op.ended:
	case err != nil:
		op.end(nil, err)
	default:
		op.values[i] = t
		op.countDown()
	}
}

func (op *operation) countDown() {
	if op.missing--; op.missing == 0 && !op.ended {
		op.run()
	}
}

// lifetime returns a context that ends with op.
func (op *operation) lifetime() context.Context {
	if op.ctx == nil {
		op.ctx, op.stop = context.WithCancel(op.state.running.ctx)
	}
	return op.ctx
}

// makeRoom runs off the actor, after lifetime has been called on it.
func (op *operation) makeRoom(bytes int64) error {
	account := &op.state.account
	if err := account.await(op.ctx, bytes); err != nil {
		return err
	}
	op.claim.keep(account, bytes)
	return nil
}

func (op *operation) run() {
	s := op.state
	request := dispatch.Request{
		Context: context.Background(), Lane: s.lanes + op.lane, Closing: &s.closing, Op: op.call.Op, Attrs: op.call.Attrs,
		Traits: op.traits, Inputs: len(op.values), Outputs: op.outputs, Placed: true, Sink: sink{s, op.finished},
	}
	if !op.prepaid {
		request.Reserve = op.reserve
	}
	if !op.expires.IsZero() {
		request.Context = clientsDeadline{request.Context, op.expires}
	}
	if op.size > 1 {
		place := groups.Place{First: op.rank, Local: 1, Size: op.size, Process: op.rank, Processes: op.size, Fewest: 1}
		request.Span = &dispatch.Span{Place: place, Series: singleRound{op.seat, place}}
	}
	job, err := op.on.NewJob(request)
	if err != nil {
		op.end(nil, err)
		return
	}
	op.job = job
	for i, v := range op.values {
		job.SetInput(i, v)
	}
	job.Start()
}

// reserve runs on the device's actor.
func (op *operation) reserve(bytes int64) error {
	if bytes += int64(op.outputs) * entryCost; !op.pay(bytes) {
		op.wanted.Store(bytes)
		return dispatch.ErrNoRoom
	}
	return nil
}

func (op *operation) pay(bytes int64) (fits bool) {
	account := &op.state.account
	if fits = account.add(bytes, true); fits {
		op.claim.keep(account, bytes)
	}
	return fits
}

func (op *operation) finished(outputs []dispatch.Value, err error) {
	op.job = nil
	switch {
	case op.ended:
	case errors.Is(err, dispatch.ErrNoRoom):
		op.prepaid = true
		op.withRoom(op.wanted.Load(), op.run)
	case err != nil:
		// The client says where it happened, in its own names.
		op.end(nil, cmp.Or(errors.Unwrap(err), err))
	default:
		op.succeed(outputs)
	}
}

// succeed pays for what no shape rule foretold, such as a copy or an all-gather.
func (op *operation) succeed(outputs []dispatch.Value) {
	specs, unpaid := make([]ops.Spec, len(outputs)), -op.claim.size()
	for i, v := range outputs {
		specs[i].DType, _ = op.on.DType(v)
		specs[i].Shape, _ = op.on.Shape(v)
		unpaid += entryCost + bytesOf(specs[i])
	}
	result := &result{outputs, specs}
	if unpaid > 0 && !op.pay(unpaid) {
		op.withRoom(unpaid, func() { op.end(result, nil) })
		return
	}
	op.end(result, nil)
}

type result struct {
	values []dispatch.Value
	specs  []ops.Spec
}

// withRoom has the actor call next once bytes fit, or else fails op.
func (op *operation) withRoom(bytes int64, next func()) {
	s := op.state
	op.lifetime()
	s.running.spawn(func() {
		err := op.makeRoom(bytes)
		s.tell(func() {
			if err != nil {
				op.end(nil, err)
			} else if !op.ended {
				next()
			}
		})
	})
}

func (op *operation) cancel(cause error) {
	if op.job != nil {
		op.job.Cancel(cause)
	}
	op.end(nil, cause)
}

// end answers the client, and passes the outcome to the orders that wait for it.
func (op *operation) end(r *result, err error) {
	if op.ended {
		return
	}
	s := op.state
	op.ended, op.values = true, nil
	delete(s.operations, op.id)
	if op.stop != nil {
		op.stop()
	}
	if err != nil && op.seat != nil {
		op.seat.Abort(-1, err, func(error) {})
	}

	growth := -op.claim.close()
	var specs []ops.Spec
	for i, sl := range op.slots {
		if sl.err, sl.bytes = err, entryCost; err == nil {
			sl.holder, sl.value = op.on, r.values[i]
			specs = r.specs
			sl.bytes += bytesOf(specs[i])
		}
		if !sl.released {
			growth += sl.bytes
		}
	}
	s.account.add(growth, false)
	s.pipe.post(func(w *writer) {
		w.uint(doneRecord)
		w.uint(op.id)
		w.error(err)
		w.count(len(specs))
		for _, spec := range specs {
			w.spec(spec)
		}
	})
	for _, sl := range op.slots {
		waiting := sl.waiting
		sl.waiting = nil
		for _, w := range waiting {
			w.op.take(w.input, sl)
		}
	}
}

// clientsDeadline shows a kernel the deadline, which the client enforces.
type clientsDeadline struct {
	context.Context
	at time.Time
}

func (c clientsDeadline) Deadline() (time.Time, bool) { return c.at, true }

// A singleRound is a series of one round, which goes on while its op waits for room.
type singleRound struct {
	groups.Scope
	place groups.Place
}

func (p singleRound) Place() groups.Place                 { return p.place }
func (p singleRound) Round(string, int, int) groups.Scope { return p }
func (p singleRound) Across(string, int) groups.Scope     { return p }

// Abort leaves that to the operation's end.
func (p singleRound) Abort(_ int, cause error, done func(error)) { done(cause) }
