package autodiff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

var (
	opsInside          = ops.Internal(seal.Key{})
	checkGradientOp, _ = ops.Lookup("CheckGradient")
)

// Gradient returns the gradient of target with respect to each source, on that
// source's device. A target that is not a scalar counts as the sum of its
// elements. A source is anything watched or computed on the tape from what is
// watched, and holds floats. If target does not depend on it, its gradient is
// the zero Handle. Errors ride in the other handles.
//
// On a stream that is bound to a node, the processes may list their sources in any
// order. Variables are matched as [ops.Named] says, and other shared sources by their
// order of creation. A process that does not use a shared source still gets the
// others' gradient for it. If the processes ask for different shared sources, every
// gradient is an error that says which. The call waits for the other processes only
// if target does not depend on one of the sources here.
//
// The call uses up a tape that is not [Persistent], which then only passes ops on.
func (t *Tape) Gradient(target ops.Handle, sources ...ops.Handle) []ops.Handle {
	if t == nil || t.next == nil {
		return slices.Repeat([]ops.Handle{ops.Fail(nil, errs.Invalid("the tape has no dispatcher"))}, len(sources))
	}
	p, err := t.begin(target, sources)
	if err != nil {
		return p.abandon(ops.Fail(t.next, err))
	}
	return p.run()
}

// A pass is one walk from a target back to its sources.
type pass struct {
	d       ops.Dispatcher
	records []record
	owned   bool // nobody else will read the records
	target  end
	sources []end
	values  []value // by number

	// For the sake of other processes.
	meets   bool  // as in the tape
	watched []end // as in the tape
	shared  sharing.Pass
	extents []extent // by number; nil until a user's rule has an unnamed collective
	names   []string // of the sources that extents count
}

// A value is the pass's state of one tracked handle.
type value struct {
	source, wanted bool
	// direct says that the target depends on it by a path with no collective.
	direct bool
	// sums holds the gradient so far, in one part for each device.
	sums []ops.Handle
	// original, if set, is the number of the value that takes this one's gradient.
	original *int
	// read is what a variable held when it was used.
	read ops.Handle
}

// begin returns, even with an error, a pass that can be abandoned.
func (t *Tape) begin(target ops.Handle, sources []ops.Handle) (*pass, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &pass{d: t.next, records: t.records, owned: !t.persistent, target: t.endOf(target), meets: t.meets, watched: t.watched, sources: make([]end, len(sources))}
	p.shared.Series = opcore.GradientSeries(t.key)
	for i, h := range sources {
		p.sources[i] = t.endOf(h)
	}
	switch i := slices.IndexFunc(p.sources, func(e end) bool { return e.number == untracked }); {
	case t.usedUp:
		return p, errs.New(errs.FailedPrecondition, "the tape has already given its gradients: to ask again, make it Persistent")
	case len(t.key) > opcore.MaxNameBytes:
		p.shared.Series = opcore.GradientSeries(t.key[:opcore.MaxNameBytes])
		return p, errs.Invalid("the tape's key has %d bytes, and the limit is %d", len(t.key), opcore.MaxNameBytes)
	case target == (ops.Handle{}):
		return p, errs.Invalid("the target is the zero Handle, which no op returned")
	case i >= 0:
		return p, errs.Invalid("source %d is not on the tape: Watch it before the ops that use it", i)
	}
	p.values = make([]value, len(t.tracked))
	if p.owned {
		t.usedUp, t.records, t.watched, t.tracked, t.varies, t.witnesses = true, nil, nil, nil, nil, nil
	}
	return p, nil
}

func (p *pass) run() []ops.Handle {
	p.markWanted()
	p.joinRetyped()
	var start ops.Handle // it shows what kind of dispatcher lies under the tape
	if p.wants(p.target.number) {
		start = p.target.weight(p.d)
		p.add(p.target.number, start)
		p.owner(p.target.number).direct, p.shared.Target = true, sharing.TargetOf(p.target.varies)
	} else {
		start = ops.Scalar(p.d, true)
	}
	traced, bound := sharing.IsTraced(start), originOf(start).Bound
	for i := len(p.records) - 1; i >= 0; i-- {
		r := &p.records[i]
		if upstream := p.upstream(r); upstream != nil && r.refused {
			return p.abandon(r.outputs[0])
		} else if upstream != nil && (traced || bound) {
			p.step(ruleView{p, i}, r, upstream)
		} else if upstream != nil {
			p.step(p.d, r, upstream)
		}
		if p.owned {
			*r = record{} // the op's tensors can go
		}
	}
	switch {
	case traced:
		return p.finishTraced()
	case bound:
		return p.finishBound(start)
	}
	return p.finishAlone()
}

// finishAlone returns the gradients of a pass that no other process has a part in.
func (p *pass) finishAlone() []ops.Handle {
	gradients := make([]ops.Handle, len(p.sources))
	for i, source := range p.sources {
		gradients[i] = p.finish(i, func(d ops.Dispatcher, g ops.Handle) ops.Handle { return sharing.SumOverCopies(d, g, source.varies) })
	}
	return gradients
}

// markWanted finds the values that depend on a source.
func (p *pass) markWanted() {
	for _, source := range p.sources {
		p.values[source.number] = value{source: true, wanted: true}
	}
	for i := range p.records {
		if r := &p.records[i]; r.refused || slices.ContainsFunc(r.from, p.wants) {
			for output := range r.outputs {
				p.values[r.first+output].wanted = true
			}
		}
	}
}

func (p *pass) wants(number int) bool { return number != untracked && p.values[number].wanted }

// upstream returns the gradients of r's outputs, or nil if there are none.
func (p *pass) upstream(r *record) (gradients []ops.Handle) {
	for i, output := range r.outputs {
		if v := &p.values[r.first+i]; v.sums != nil {
			if gradients == nil {
				gradients = make([]ops.Handle, len(r.outputs))
			}
			gradients[i] = p.total(v, output.Device())
		}
	}
	return gradients
}

// step differentiates one call, on the device where it ran.
func (p *pass) step(d ops.Dispatcher, r *record, upstream []ops.Handle) {
	b := ops.Backward{Attrs: r.attrs, Inputs: r.inputs, Outputs: r.outputs, Upstream: upstream, Wanted: make([]bool, len(r.from))}
	for i, number := range r.from {
		b.Wanted[i] = p.wants(number)
	}
	if !slices.Contains(b.Wanted, true) {
		return
	}
	direct := !isRound(r.op, r.attrs) && slices.ContainsFunc(p.values[r.first:][:len(r.outputs)], func(v value) bool { return v.direct })
	for i, g := range opsInside.Differentiate(r.op, ops.On(d, r.outputs[0].Device()), b) {
		if b.Wanted[i] && g != (ops.Handle{}) {
			p.add(r.from[i], g)
			v := p.owner(r.from[i])
			v.direct = v.direct || direct
		}
	}
	if opsInside.Traits(r.op).Kind.UsesVariable() && b.Wanted[0] {
		p.values[r.from[0]].read = r.outputs[0]
	}
}

// finish returns the gradient of source i, as the caller gets it. sum adds it up
// among the replicas that hold copies of the source.
func (p *pass) finish(i int, sum func(d ops.Dispatcher, g ops.Handle) ops.Handle) ops.Handle {
	v, like := &p.values[p.sources[i].number], p.sources[i].handle
	if v.sums == nil {
		return ops.Handle{}
	}
	if v.read != (ops.Handle{}) {
		like = v.read
	}
	home := like.Device()
	if v.sums[0].Device() == "" { // a graph has captured the source, and places its gradient later
		home = ""
	}
	check := func(d ops.Dispatcher, g, like ops.Handle) ops.Handle {
		return ops.Apply(d, checkGradientOp, ops.NewAttrs("text", fmt.Sprint("source ", i)), g, like)[0]
	}
	// A call may copy what is unplaced to every replica, and a sum must not count those copies.
	there := cmp.Or(home, v.sums[0].Device())
	d := ops.On(p.d, there)
	g := sum(d, check(d, p.total(v, there), opsInside.Widen(d, like)))
	g = opsInside.Narrow(d, g, like)
	if there != home {
		g = check(p.d, g, like)
	}
	return g
}
