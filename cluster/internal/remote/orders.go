package remote

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A pending is an order that has had no answer.
type pending struct {
	id      uint64
	receipt dispatch.Receipt
	outputs int
	// Guarded by the task's lock.
	pulls   []*dispatch.Remote // which must not be released before they have moved
	uploads map[int]*tensor.Tensor
	stops   []func()
}

func (p *pending) needs(t *task) bool {
	return slices.ContainsFunc(p.pulls, func(r *dispatch.Remote) bool { return r.Task == t })
}

func (p *pending) stop() {
	for _, stop := range p.stops {
		stop()
	}
}

func (p *pending) end(outputs []ops.Spec, err error) {
	p.stop()
	p.receipt.Receive(outputs, err)
}

var levelAttr = opcore.LevelAttr

func (t *task) Send(o *dispatch.Order, receipt dispatch.Receipt) (uint64, []*dispatch.Remote, error) {
	traits := opsInside.Traits(o.Op)
	if registered, _ := ops.Lookup(o.Op.Name()); registered != o.Op && traits.Builtin {
		return 0, nil, errs.Invalid("an op travels by its name, and the program has registered another op under this one")
	} else if registered != o.Op {
		return 0, nil, errs.Invalid("an op travels by its name: make it with ops.Register, here and in the worker's program")
	}
	var skip *string
	if traits.Leveled { // the rank says it all
		skip = &levelAttr
	}
	wire := order{
		lane: o.Lane, device: o.Device, op: o.Op.Name(), attrs: o.Attrs, rank: o.Rank, size: o.Size,
		key: o.Key, outputs: o.Outputs, inputs: make([]source, len(o.Inputs)),
	}
	if !o.Deadline.IsZero() {
		wire.timeout = max(time.Until(o.Deadline), 1)
	}
	if team, ok := o.Team.(*team); ok {
		wire.team = team.id
	}
	p := &pending{receipt: receipt, outputs: o.Outputs}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil {
		return 0, nil, t.Err()
	}
	var lostInput error
	for i, in := range o.Inputs {
		var err error
		wire.inputs[i], err = t.sourceOf(p, i, in)
		lostInput = cmp.Or(lostInput, err)
	}
	p.id, wire.id = t.next, t.next
	if err := t.pipe.post(func(w *writer) { w.order(&wire, skip) }); err != nil {
		return 0, nil, err
	}
	t.next += uint64(o.Outputs)
	outputs := t.garbage.track(t, p.id, o.Outputs)
	if lostInput != nil { // it was sent all the same, so that its rank takes its turn in a round
		t.postCancel(p.id, lostInput)
		return 0, nil, lostInput
	}
	t.pending[p.id] = p
	return p.id, outputs, nil
}

// sourceOf needs the lock.
func (t *task) sourceOf(p *pending, index int, in dispatch.Input) (source, error) {
	switch {
	case in.Remote != nil && in.Remote.Task == t:
		return source{kind: inTable, id: in.Remote.ID}, nil
	case in.Remote != nil:
		if err := in.Remote.Task.Err(); err != nil {
			return source{}, err
		}
		p.pulls = append(p.pulls, in.Remote)
		return source{kind: pulled, id: in.Remote.ID, spec: in.Spec, from: in.Remote.Task.(*task).peer}, nil
	case in.Tensor == nil:
		return source{}, nil
	case bytesOf(specOf(in.Tensor)) <= inlineBytes:
		return source{kind: inline, tensor: in.Tensor}, nil
	}
	if p.uploads == nil {
		p.uploads = map[int]*tensor.Tensor{}
	}
	p.uploads[index] = in.Tensor
	return source{kind: uploaded}, nil
}

func (t *task) Supply(id uint64, input int, in dispatch.Input) {
	var err error
	t.mu.Lock()
	if p := t.pending[id]; p != nil {
		var s source
		if s, err = t.sourceOf(p, input, in); err == nil {
			t.pipe.post(func(w *writer) { w.uint(supplyRecord); w.uint(id); w.count(input); w.source(&s) })
		}
	}
	t.mu.Unlock()
	if err != nil {
		t.abort(id, err)
	}
}

func (t *task) take(id uint64) *pending {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.pending[id]
	delete(t.pending, id)
	return p
}

func (t *task) postCancel(id uint64, cause error) {
	t.pipe.post(func(w *writer) { w.uint(cancelRecord); w.uint(id); w.error(cause) })
}

func (t *task) Cancel(id uint64, cause error) {
	if p := t.take(id); p != nil {
		t.postCancel(id, cause)
		p.stop()
	}
}

// abort is Cancel for a failure that the job has yet to hear of.
func (t *task) abort(id uint64, cause error) {
	if p := t.take(id); p != nil {
		t.postCancel(id, cause)
		p.end(nil, cause)
	}
}

func (t *task) done(r *reader) {
	id, err := r.uint(), r.error()
	specs := make([]ops.Spec, r.count())
	for i := range specs {
		specs[i] = r.spec()
	}
	if r.err != nil {
		return
	}
	if p := t.take(id); p != nil {
		if err == nil && len(specs) != p.outputs {
			err = errMalformed
		}
		p.end(specs, err)
	}
}

func (t *task) upload(id uint64, input int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.pending[id]
	if p == nil || p.uploads[input] == nil {
		return
	}
	value := p.uploads[input]
	ctx, stop := context.WithCancel(t.running.ctx)
	p.stops = append(p.stops, stop)
	t.running.spawn(func() {
		if err := t.mover.upload(ctx, id, input, value); err != nil {
			t.abort(id, err)
		}
	})
}

func (t *task) Fetch(ctx context.Context, in dispatch.Input, done func(*tensor.Tensor, error)) {
	fetch := func() {
		ctx, stop := t.running.within(ctx)
		defer stop()
		done(t.mover.download(ctx, in.Remote.ID, in.Spec, func() error { return nil }))
	}
	if !t.running.spawn(fetch) {
		done(nil, t.Err())
	}
}
