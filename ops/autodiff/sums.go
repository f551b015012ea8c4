package autodiff

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

// The gradients in this file are widened: those of 16-bit floats are float32s.

// weight returns the gradient that the backward pass starts from: one, divided
// by the number of replicas that hold copies of each component of the target.
func (target end) weight(d ops.Dispatcher) ops.Handle {
	d = ops.On(d, target.handle.Device())
	ones := opsInside.Widen(d, ops.OnesLike(d, target.handle))
	if !sharing.IsTraced(ones) {
		return sharing.DivideByCopies(d, ones, target.varies)
	}
	if target.witness == (ops.Handle{}) {
		target.witness = ops.Apply(d, sharing.Witness, ops.Attrs{}, ones)[0]
	}
	return ops.Apply(d, sharing.Divide, ops.Attrs{}, ones, target.witness)[0]
}

// joinRetyped has a value that only changes another's type add its gradient to
// that one's. So the order of a second derivative's sums, and with it the bits,
// does not depend on whether the first backward pass knew the types.
func (p *pass) joinRetyped() {
	for i := range p.records {
		r := &p.records[i]
		if !r.refused && opsInside.Traits(r.op).Retypes && p.wants(r.from[0]) && !p.values[r.first].source {
			p.values[r.first].original = &r.from[0]
		}
	}
}

// owner returns the value that takes the gradient of the one with that number.
func (p *pass) owner(number int) *value {
	for p.values[number].original != nil {
		number = *p.values[number].original
	}
	return &p.values[number]
}

func (p *pass) add(number int, g ops.Handle) {
	v, device := p.owner(number), g.Device()
	if i := slices.IndexFunc(v.sums, func(sum ops.Handle) bool { return sum.Device() == device }); i >= 0 {
		v.sums[i] = ops.Add(ops.On(p.d, device), v.sums[i], g)
	} else {
		v.sums = append(v.sums, g)
	}
}

// total returns all of v's gradient, on v's device.
func (p *pass) total(v *value, home string) ops.Handle {
	g := bring(p.d, v.sums[0], home)
	for _, part := range v.sums[1:] {
		g = ops.Add(ops.On(p.d, home), g, bring(p.d, part, home))
	}
	if v.sums = nil; v.source {
		v.sums = []ops.Handle{g}
	}
	return g
}

// bring undoes the move that an op made of an input which is on another device.
// It uses no collective, because those may span processes and a move does not.
func bring(d ops.Dispatcher, g ops.Handle, home string) ops.Handle {
	from := g.Device()
	if from == home || from == "" || home == "" {
		return g
	}
	if opcore.IsParallel(from) { // every replica was given the input
		there := ops.On(d, from)
		rows := ops.Join(d, ops.Reshape(there, g, 1, -1), 0)
		host := ops.On(d, rows.Device())
		g = ops.ReshapeDynamic(host, ops.Sum(host, rows, 0), ops.ShapeOf(there, g))
	}
	g = ops.Copy(d, g, home)
	if opcore.IsParallel(home) { // its equal components left as one
		d = ops.On(d, home)
		replicas := ops.Size(d, ops.Join(d, ops.Fill(d, ops.Scalar(d, true), 1), 0))
		g = ops.Div(d, g, ops.CastLike(d, replicas, g))
	}
	return g
}
