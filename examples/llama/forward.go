package main

import (
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// inputs is what a step computes from. Each sequence has a row for its new token, and
// the last may have more. So one compiled function serves every step of that many sequences.
type inputs struct {
	words     ops.Handle // which rows of its part of the embedding each replica looks up
	order     ops.Handle // where each token then is, among the rows of all replicas
	positions ops.Handle
	lastRows  ops.Handle
	caches    [][]ops.Handle // by sequence: each layer's keys, and then its values
}

// logits returns a row for each sequence, and replaces the caches by longer ones.
func (m *model) logits(d ops.Dispatcher, in inputs) ops.Handle {
	x := ops.Gather(d, ops.AllGather(d, m.embedding.rows(d, in.words)), in.order, 0)
	// Replicas differ in their numbers of heads, so these shapes are computed.
	shapeOf := func(tail ops.Handle) ops.Handle { return ops.Concat(d, 0, ops.ShapeOf(d, in.positions), tail) }
	heads, groups, flat := shapeOf(m.headsShape), shapeOf(m.groupsShape), shapeOf(m.flatShape)
	for i, l := range m.layers {
		h := ops.RMSNorm(d, x, l.attentionNorm, m.Epsilon)
		q := ops.Rotary(d, ops.ReshapeDynamic(d, l.query.apply(d, h), heads), in.positions, m.frequencies)
		k := ops.Rotary(d, ops.ReshapeDynamic(d, l.key.apply(d, h), groups), in.positions, m.frequencies)
		v := ops.ReshapeDynamic(d, l.value.apply(d, h), groups)
		h = ops.ReshapeDynamic(d, attend(d, q, k, v, in.caches, i), flat)
		if i == len(m.layers)-1 { // nothing more depends on the other rows
			x, h = ops.Gather(d, x, in.lastRows, 0), ops.Gather(d, h, in.lastRows, 0)
		}
		x = ops.Add(d, x, ops.AllReduce(d, l.out.apply(d, h), collectives.Sum))

		h = ops.RMSNorm(d, x, l.feedNorm, m.Epsilon)
		h = ops.Mul(d, ops.SiLU(d, l.gate.apply(d, h)), l.up.apply(d, h))
		x = ops.Add(d, x, ops.AllReduce(d, l.down.apply(d, h), collectives.Sum))
	}
	return m.head.apply(d, ops.RMSNorm(d, x, m.norm, m.Epsilon))
}

// attend adds each sequence's rows of k and v to its cache for a layer, and attends to that.
func attend(d ops.Dispatcher, q, k, v ops.Handle, caches [][]ops.Handle, layer int) ops.Handle {
	var results []ops.Handle
	for i, cache := range caches {
		own := func(x ops.Handle) ops.Handle {
			switch {
			case len(caches) == 1:
				return x
			case i == len(caches)-1:
				return ops.Slice(d, x, 0, i, ops.ToEnd)
			}
			return ops.Slice(d, x, 0, i, i+1)
		}
		keys, values := &cache[2*layer], &cache[2*layer+1]
		*keys, *values = ops.Concat(d, 0, *keys, own(k)), ops.Concat(d, 0, *values, own(v))
		results = append(results, ops.Attention(d, own(q), *keys, *values))
	}
	if len(results) == 1 {
		return results[0]
	}
	return ops.Concat(d, 0, results...)
}

// joined returns whole rows from each replica's columns.
func joined(d ops.Dispatcher, columns ops.Handle) ops.Handle {
	return ops.Transpose(d, ops.AllGather(d, ops.Transpose(d, columns)))
}

// likeliest returns the id of each row's largest logit. The replicas exchange only their own best.
func (m *model) likeliest(d ops.Dispatcher, logits, temperatures, topPs, draws ops.Handle) ops.Handle {
	column := func(x ops.Handle) ops.Handle { return joined(d, ops.Reshape(d, x, -1, 1)) }
	ids := column(ops.Add(d, ops.ArgMax(d, logits, 1), m.firstWord))
	best := ops.Sample(d, column(ops.Max(d, logits, 1)), temperatures, topPs, draws) // which refuses a NaN
	return ops.Sum(d, ops.Mul(d, ids, ops.OneHot(d, best, len(m.shares), tensor.Int64)), 1)
}
