package scheduler

import (
	"cmp"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// callFunction issues the steps of f's plan between two junctions. The first
// checks the arguments, and the second, which it returns, gathers the results.
func (s *Stream) callFunction(f dispatch.Function, call ops.Call) *issuedOp {
	q := s.queue
	span, err := q.spanOfCall(f.Collectives()) // before anything can refuse the call
	plan, refused := s.planOf(f, &call, err)
	if refused != nil {
		q.abortCall(span, f.Collectives(), refused.failure.err)
		return refused
	}

	entry := &junction{Device: plan.Home, name: call.Op.Name(), check: f.CheckArgument, varies: make([]opcore.Varies, len(call.Inputs))}
	for i, h := range call.Inputs {
		entry.varies[i] = opcore.Handle(h).Varies()
	}
	values := make([]ops.Handle, len(call.Inputs), plan.Values)
	if len(values) > 0 {
		handles(values, entry.submit(q, call))
	}
	exit := &junction{Device: plan.Home, name: call.Op.Name(), varies: plan.Varies, parts: make([]*issuedOp, len(plan.Steps))}
	for i, step := range plan.Steps {
		step.Call.Inputs = pick(values, step.Inputs)
		t := launch(s.issueStep(span, &step))
		if step.Site != nil && t.mayBeMistaken() {
			t.locate(step.Site)
		}
		end := len(values) + step.Call.Outputs()
		handles(values[len(values):end], t)
		values, exit.parts[i] = values[:end], t
	}
	call.Inputs = pick(values, plan.Ends)
	return exit.submit(q, call)
}

func (s *Stream) planOf(f dispatch.Function, call *ops.Call, err error) (plan *dispatch.Plan, refused *issuedOp) {
	if refused := s.queue.vet(call); refused != nil {
		return nil, refused
	}
	if err == nil {
		err = s.queue.refusal()
	}
	if err == nil {
		plan, err = f.Plan((*dryRun)(s), *call)
	}
	if err != nil {
		return nil, s.queue.refuse(err)
	}
	return plan, nil
}

func pick(values []ops.Handle, numbers []int) []ops.Handle {
	picked := make([]ops.Handle, len(numbers))
	for i, n := range numbers {
		picked[i] = values[n]
	}
	return picked
}

// spanOfCall takes a call's turns: one among the unnamed collectives if it has
// any, and one for each backward pass, as op by op. The rounds of all the passes
// go by the first. It returns nil unless the stream is bound.
func (q *queue) spanOfCall(c *dispatch.Collectives) (span *dispatch.Span, err error) {
	b := q.binding
	if b == nil {
		return nil, nil
	}
	span = new(b.span)
	if c.Unnamed > 0 {
		span.Key, _ = b.turn("")
	}
	for _, series := range c.Gradients {
		name, tooMany := b.turn(series)
		span.Gradient, err = cmp.Or(span.Gradient, name), cmp.Or(err, tooMany)
	}
	return span, err
}

// issueStep gives a collective that goes alone the key that a program would. A
// named one takes its own turn, as it does outside a function.
func (s *Stream) issueStep(call *dispatch.Span, step *dispatch.Step) (*issuedOp, dispatch.Job) {
	span := call
	if call != nil && opsInside.SpansProcesses(step.Call.Op, step.Call.Attrs) {
		if len(step.Rounds) == 0 {
			return s.issueBound(&step.Call)
		}
		span = call.Of(step.Rounds[0])
		span.Layout = step.Layout
	}
	t, job := s.issue(&step.Call, span)
	if call != nil && t.device == nil {
		for _, id := range step.Rounds {
			abortUnplaced(call.Of(id), t.failure.err)
		}
	}
	return t, job
}

// abortCall releases the other processes from the rounds of a call that has no
// plan. A gradient's first round is enough, for its failure ends their calls.
func (q *queue) abortCall(call *dispatch.Span, c *dispatch.Collectives, cause error) {
	if call == nil {
		return
	}
	for i := range c.Unnamed {
		abortUnplaced(call.Of(dispatch.RoundID{Number: i}), cause)
	}
	for _, key := range c.Keys {
		span, _ := q.binding.roundFor(key)
		abortUnplaced(span, cause)
	}
	if call.Gradient != "" {
		abortUnplaced(call.Of(dispatch.RoundID{Gradient: true}), cause)
	}
}

// A dryRun is the dispatch.DryRun. Its ops are placed, and never queued.
type dryRun Stream

func (r *dryRun) Dispatch(call ops.Call) []ops.Handle {
	traits := opsInside.Traits(call.Op)
	t := &issuedOp{queue: r.queue, kind: traits.Kind}
	device, err := (*Stream)(r).asked(&call)
	if err == nil {
		device, err = r.queue.scheduler.devices.Place(traits.Kind, call.Attrs, call.Inputs, device)
	}
	if err != nil {
		t.failure = &failure{err: errs.Invalid("%s: %w", call.Op.Name(), err)}
		t.done.Store(true)
		return handles(make([]ops.Handle, call.Outputs()), t)
	}
	for i, h := range call.Inputs {
		if i == 0 || !traits.VariesAsFirst {
			t.varies |= opcore.Handle(h).Varies()
		}
	}
	t.device = device
	t.inferVaries(&call, traits)
	return handles(make([]ops.Handle, call.Outputs()), t)
}

func (r *dryRun) Home(call ops.Call) (home dispatch.Device, named bool, err error) {
	devices := r.queue.scheduler.devices
	if home, err = (*Stream)(r).asked(&call); err != nil || home != nil {
		return home, true, err
	}
	if home, err = devices.Place(opcore.Compute, ops.Attrs{}, call.Inputs, nil); err != nil {
		// The inputs are on unrelated devices, which no node need bring together.
		home, err = devices.Place(opcore.Compute, ops.Attrs{}, nil, nil)
	}
	return home, false, err
}

func (r *dryRun) HasReplicas(d dispatch.Device) bool { return r.queue.hasReplicas(d.Name()) }

func (r *dryRun) Bound() bool { return r.queue.binding != nil }
