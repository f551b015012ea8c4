package autodiff

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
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
// The call uses up a tape that is not [Persistent], which then only passes ops on.
func (t *Tape) Gradient(target ops.Handle, sources ...ops.Handle) []ops.Handle {
	if t == nil || t.next == nil {
		return failAll(nil, len(sources), errs.Invalid("the tape has no dispatcher"))
	}
	p, err := t.begin(target, sources)
	if err != nil {
		return failAll(t.next, len(sources), err)
	}
	return p.run()
}

func failAll(d ops.Dispatcher, n int, err error) []ops.Handle {
	return slices.Repeat([]ops.Handle{ops.Fail(d, err)}, n)
}

// A pass is one walk from a target back to its sources.
type pass struct {
	d       ops.Dispatcher
	records []record
	owned   bool // nobody else will read the records
	target  end
	sources []end
	values  []value // by number
}

// A value is the pass's state of one tracked handle.
type value struct {
	source, wanted bool
	// sums holds the gradient so far, in one part for each device.
	sums []ops.Handle
	// original, if set, is the number of the value that takes this one's gradient.
	original *int
	// read is what a variable held when it was used.
	read ops.Handle
}

func (t *Tape) begin(target ops.Handle, sources []ops.Handle) (*pass, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.usedUp {
		return nil, errs.New(errs.FailedPrecondition, "the tape has already given its gradients: to ask again, make it Persistent")
	}
	if target == (ops.Handle{}) {
		return nil, errs.Invalid("the target is the zero Handle, which no op returned")
	}
	p := &pass{d: t.next, records: t.records, owned: !t.persistent, target: t.endOf(target), values: make([]value, len(t.tracked))}
	for i, h := range sources {
		if !t.isTracked(h) {
			return nil, errs.Invalid("source %d is not on the tape: Watch it before the ops that use it", i)
		}
		p.sources = append(p.sources, t.endOf(h))
	}
	if p.owned {
		t.usedUp, t.records, t.tracked, t.varies, t.witnesses = true, nil, nil, nil, nil
	}
	return p, nil
}

func (p *pass) run() []ops.Handle {
	p.markWanted()
	p.joinRetyped()
	if p.wants(p.target.number) {
		p.add(p.target.number, p.target.weight(p.d))
	}
	for i := len(p.records) - 1; i >= 0; i-- {
		r := &p.records[i]
		if upstream := p.upstream(r); upstream != nil && r.refused {
			return slices.Repeat(r.outputs[:1], len(p.sources))
		} else if upstream != nil {
			p.step(r, upstream)
		}
		if p.owned {
			*r = record{} // the op's tensors can go
		}
	}
	gradients := make([]ops.Handle, len(p.sources))
	for i, source := range p.sources {
		gradients[i] = p.finish(i, source)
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
func (p *pass) step(r *record, upstream []ops.Handle) {
	b := ops.Backward{Attrs: r.attrs, Inputs: r.inputs, Outputs: r.outputs, Upstream: upstream, Wanted: make([]bool, len(r.from))}
	for i, number := range r.from {
		b.Wanted[i] = p.wants(number)
	}
	if !slices.Contains(b.Wanted, true) {
		return
	}
	for i, g := range opsInside.Differentiate(r.op, ops.On(p.d, r.outputs[0].Device()), b) {
		if b.Wanted[i] && g != (ops.Handle{}) {
			p.add(r.from[i], g)
		}
	}
	if opsInside.Traits(r.op).Kind.UsesVariable() && b.Wanted[0] {
		p.values[r.from[0]].read = r.outputs[0]
	}
}

// finish returns the gradient of source i, as the caller gets it.
func (p *pass) finish(i int, source end) ops.Handle {
	v, like := &p.values[source.number], source.handle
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
	g := source.sum(d, check(d, p.total(v, there), opsInside.Widen(d, like)))
	g = opsInside.Narrow(d, g, like)
	if there != home {
		g = check(p.d, g, like)
	}
	return g
}
