package scheduler

import (
	"strconv"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// callFunction issues the steps of f's plan between two junctions. The first
// checks the arguments, and the second, which it returns, gathers the results.
func (s *Stream) callFunction(f dispatch.Function, call ops.Call) *task {
	q := s.queue
	var span *dispatch.Span
	if b := q.binding; b != nil {
		span = new(b.span)
		if len(f.Collectives()) > 0 { // before anything can refuse the call
			span.Key = "call " + strconv.FormatUint(b.rounds.Add(1), 10)
		}
	}
	plan, refused := s.planOf(f, &call)
	if refused != nil {
		abortNodes(span, f.Collectives(), refused.failure.err)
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
	exit := &junction{Device: plan.Home, name: call.Op.Name(), varies: plan.Varies, parts: make([]*task, len(plan.Steps))}
	for i, step := range plan.Steps {
		step.Call.Inputs = pick(values, step.Inputs)
		t := launch(s.issue(&step.Call, spanOf(span, &step)))
		if t.device == nil {
			abortNodes(span, step.Collectives, t.failure.err)
		}
		end := len(values) + step.Call.Outputs()
		handles(values[len(values):end], t)
		values, exit.parts[i] = values[:end], t
	}
	call.Inputs = pick(values, plan.Ends)
	return exit.submit(q, call)
}

func (s *Stream) planOf(f dispatch.Function, call *ops.Call) (plan *dispatch.Plan, refused *task) {
	if refused := s.queue.vet(call); refused != nil {
		return nil, refused
	}
	err := s.queue.refusal()
	if err == nil {
		plan, err = f.Plan((*rehearsal)(s), *call)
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

// spanOf gives a collective that goes alone the key that a program would.
func spanOf(call *dispatch.Span, step *dispatch.Step) *dispatch.Span {
	if call == nil || len(step.Collectives) == 0 || opsInside.Traits(step.Call.Op).Kind != opcore.Collective {
		return call
	}
	span := *call
	span.Key = dispatch.RoundKey(call.Key, step.Collectives[0])
	return &span
}

// abortNodes releases the other processes from rounds that were not issued here.
func abortNodes(call *dispatch.Span, nodes []int, cause error) {
	if call == nil {
		return
	}
	for _, node := range nodes {
		span := *call
		span.Key = dispatch.RoundKey(call.Key, node)
		abortUnplaced(&span, cause)
	}
}

// A rehearsal is the dispatch.Rehearsal. Its tasks are placed, and never queued.
type rehearsal Stream

func (r *rehearsal) Dispatch(call ops.Call) []ops.Handle {
	traits := opsInside.Traits(call.Op)
	t := &task{queue: r.queue, kind: traits.Kind}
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

func (r *rehearsal) Home(call ops.Call) (home dispatch.Device, named bool, err error) {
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

func (r *rehearsal) HasReplicas(d dispatch.Device) bool { return r.queue.hasReplicas(d.Name()) }

func (r *rehearsal) Bound() bool { return r.queue.binding != nil }
