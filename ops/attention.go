package ops

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

var attentionOp = builtin(attentionCost, Def{
	Name:   enginePrefix + "Attention",
	Inputs: 3,
	Shape: func(c *ShapeContext) error {
		c.SetOutput(0, c.inputs[0])
		return checkAttention(c.inputs[0], c.inputs[1], c.inputs[2])
	},
	Kernel: func(k *KernelContext) error {
		return loops.Attention(k.ctx, k.cores, k.result(), k.array(0), k.array(1), k.array(2))
	},
})

// Attention is causal scaled dot-product attention, for floats. q and the result are
// [... queries heads size], and k and v are [... keys groups size], with the same leading
// axes. Each key-value head serves heads/groups query heads in a row.
//
// The queries are the last positions of the keys, so the last query sees all. For training,
// give as many queries as keys. For decoding, give the new queries and the whole cache (see
// [Reserve]), in one call for each sequence.
//
// Neither the op nor its gradient holds more than a small tile of scores. It has no second
// derivative. A value that is not finite can also spoil the queries just before it.
func Attention(d Dispatcher, q, k, v Handle) Handle { return apply(d, attentionOp, Attrs{}, q, k, v) }

func checkAttention(q, k, v Spec) error {
	if err := floatTypes.require(q, k, v); err != nil {
		return err
	}
	if !k.mayEqual(v) {
		return fmt.Errorf("the keys %v and the values %v differ in shape", k, v)
	}
	if q.UnknownRank || k.UnknownRank {
		return nil
	}
	batch := len(q.Shape) - 3
	if batch < 0 || len(k.Shape) != len(q.Shape) {
		return fmt.Errorf("the queries %v and the keys %v must both be [... positions heads size]", q, k)
	}
	for axis, n := range q.Shape {
		if _, same := sameLength(n, k.Shape[axis]); !same && axis != batch && axis != batch+1 {
			return fmt.Errorf("the queries %v and the keys %v may differ only in their positions and heads", q, k)
		}
	}
	queries, keys, heads, groups := q.Shape[batch], k.Shape[batch], q.Shape[batch+1], k.Shape[batch+1]
	switch {
	case keys != tensor.Unknown && queries > keys:
		return fmt.Errorf("the queries %v have more positions than the keys %v", q, k)
	case heads > 0 && (groups == 0 || groups > 0 && heads%groups != 0):
		return fmt.Errorf("the %d heads of the queries %v are not a multiple of the %d of the keys %v", heads, q, groups, k)
	}
	return nil
}

// attentionCost takes the product of the two sizes, which errs on the side of a worker.
func attentionCost(c *ShapeContext) float64 {
	qkv := c.inputs[len(c.inputs)-3:]
	return visits(qkv[:1]) * visits(qkv[1:2])
}

// AttentionGrad takes the gradient of an attention, its result, and its inputs. It gives theirs.
var attentionGradOp = builtin(attentionCost, Def{
	Name:    enginePrefix + "AttentionGrad",
	Inputs:  5,
	Outputs: 3,
	Shape: func(c *ShapeContext) error {
		g, y, q, k, v := c.inputs[0], c.inputs[1], c.inputs[2], c.inputs[3], c.inputs[4]
		for i, in := range c.inputs[2:] {
			c.SetOutput(i, in)
		}
		if !g.mayEqual(q) || !y.mayEqual(q) {
			return fmt.Errorf("the attention of %v cannot be %v, with the gradient %v", q, y, g)
		}
		if err := wideFloatTypes.require(q); err != nil {
			return err
		}
		return checkAttention(q, k, v)
	},
	Kernel: func(k *KernelContext) error {
		dq, dk, dv := loops.Of(k.out(0)), loops.Of(k.out(1)), loops.Of(k.out(2))
		return loops.AttentionGrad(k.ctx, k.cores, dq, dk, dv, k.array(0), k.array(1), k.array(2), k.array(3), k.array(4))
	},
})

func init() {
	attentionOp.differentiate(func(d Dispatcher, b Backward) []Handle {
		return Apply(d, attentionGradOp, Attrs{}, slices.Concat(b.Upstream, b.Outputs, b.Inputs)...)
	})
	attentionGradOp.traits.Half = neverHalf
	attentionGradOp.differentiateWide(func(d Dispatcher, b Backward) []Handle {
		err := errs.Invalid("%s has no second derivative: for one, write it with BatchMatMul and Softmax", attentionOp.Name())
		return slices.Repeat([]Handle{fail(d, err)}, len(b.Inputs))
	})
}
