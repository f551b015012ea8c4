package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// collective registers an op that runs as a round. A replica that is alone
// needs none, and gets its input back.
func collective(name string, rule func(*ShapeContext) error, plan roundPlan, pairs ...any) *Op {
	op := special(opcore.Collective, perElement(1), Def{
		Name:   name,
		Inputs: 1,
		Attrs:  NewAttrs(append(pairs, opcore.LevelAttr, opcore.AllLevels, opcore.KeyAttr, "")...),
		Shape:  rule,
		Kernel: passInput,
	})
	op.round = plan
	return op
}

var allReduceOp = collective("AllReduce", func(c *ShapeContext) error {
	c.SetOutput(0, c.inputs[0])
	return c.checkReducer()
}, reducePlan(round.AllReduce), "op", int(elem.Sum))

// AllReduce gives every replica the reduction of the components of x, which
// have one shape. The bits are those that [collectives.AllReduce] gives.
func AllReduce(d Dispatcher, x Handle, op collectives.Op, opts ...ReplicaOption) Handle {
	return applyAt(d, allReduceOp, opts, []any{"op", int(op)}, x)
}

var reduceScatterOp = collective("ReduceScatter", func(c *ShapeContext) error {
	if err := errors.Join(c.checkRows(), c.checkReducer()); err != nil {
		return err
	}
	return c.setShard(c.inputs[0], 0)
}, reducePlan(round.ReduceScatter), "op", int(elem.Sum))

// ReduceScatter is [AllReduce] and then [Split] along the first axis, in one
// round.
func ReduceScatter(d Dispatcher, x Handle, op collectives.Op, opts ...ReplicaOption) Handle {
	return applyAt(d, reduceScatterOp, opts, []any{"op", int(op)}, x)
}

func (c *ShapeContext) checkReducer() error {
	op := Attr[int](c.attrs, "op")
	if int(elem.Op(op)) != op {
		return fmt.Errorf("%d is not a reduction", op)
	}
	return elem.Op(op).Check(elem.Type(c.inputs[0].DType))
}

func (c *ShapeContext) checkRows() error {
	if x := c.inputs[0]; !x.UnknownRank && len(x.Shape) == 0 {
		return errors.New("a scalar has no first axis: reshape it to [1]")
	}
	return nil
}

func reducePlan(kind round.Kind) roundPlan {
	return func(k *KernelContext) (groups.Request, opcore.Assemble) {
		in, out := k.in(0), k.out(0)
		return groups.Request{
			Kind:  kind,
			Type:  in.Type(),
			Op:    elem.Op(Attr[int](k.Attrs(), "op")),
			Shape: dense.Format(in.Shape()),
			Dst:   out.Bytes(),
			Src:   in.Bytes(),
		}, filledIn(out)
	}
}

// filledIn is the end of a round that writes straight into the output.
func filledIn(out *dense.Tensor) opcore.Assemble {
	return func(groups.Result) (*tensor.Tensor, error) { return (*tensor.Tensor)(out), nil }
}

var broadcastOp = collective("Broadcast", func(c *ShapeContext) error {
	c.SetOutput(0, c.inputs[0])
	if root := Attr[int](c.attrs, "root"); root < 0 || c.replicas > 0 && root >= c.replicas {
		return fmt.Errorf("there is no replica %d to broadcast from", root)
	}
	return nil
}, func(k *KernelContext) (groups.Request, opcore.Assemble) {
	root, out := Attr[int](k.Attrs(), "root"), k.in(0)
	if k.Replica() != root {
		out = k.out(0)
	}
	return groups.Request{
		Kind:  round.Broadcast,
		Type:  out.Type(),
		Root:  root,
		Shape: dense.Format(out.Shape()),
		Dst:   out.Bytes(),
	}, filledIn(out)
}, "root", 0)

// Broadcast gives every replica the component of x that replica root holds. The
// components have one shape.
func Broadcast(d Dispatcher, x Handle, root int, opts ...ReplicaOption) Handle {
	return applyAt(d, broadcastOp, opts, []any{"root", root}, x)
}

var allGatherOp = collective("AllGather", anyRowsRule, func(k *KernelContext) (groups.Request, opcore.Assemble) {
	request, assemble := stackPlan(k, round.AllGather, func(rows int) int { return rows })
	request.Src = k.in(0).Bytes()
	return request, assemble
})

// AllGather gives every replica the components of x, concatenated along the
// first axis. They may differ in that axis only.
func AllGather(d Dispatcher, x Handle, opts ...ReplicaOption) Handle {
	return applyAt(d, allGatherOp, opts, nil, x)
}

var allToAllOp = collective("AllToAll", anyRowsRule, func(k *KernelContext) (groups.Request, opcore.Assemble) {
	me, replicas := k.Replica(), k.Replicas()
	request, assemble := stackPlan(k, round.AllToAll, func(rows int) int {
		start, end := shardOf(rows, me, replicas)
		return end - start
	})
	data, rows := k.in(0).Bytes(), request.Tag
	rowBytes := len(data) / max(rows, 1)
	request.Parts = make([][]byte, replicas)
	for to := range request.Parts {
		start, end := shardOf(rows, to, replicas)
		request.Parts[to] = data[start*rowBytes : end*rowBytes]
	}
	return request, assemble
})

// AllToAll cuts each component of x along the first axis as [Split] does, and
// gives replica i all the i-th pieces, concatenated. The components may differ
// in that axis only.
func AllToAll(d Dispatcher, x Handle, opts ...ReplicaOption) Handle {
	return applyAt(d, allToAllOp, opts, nil, x)
}

// anyRowsRule describes an output whose first length the round will tell.
func anyRowsRule(c *ShapeContext) error {
	out := c.inputs[0]
	if out.Shape = c.copyShape(out.Shape); len(out.Shape) > 0 {
		out.Shape[0] = tensor.Unknown
	}
	c.SetOutput(0, out)
	return c.checkRows()
}

// stackPlan describes a round whose parts are concatenated. received tells how
// many rows come from a replica whose input has the given number.
func stackPlan(k *KernelContext, kind round.Kind, received func(rows int) int) (groups.Request, opcore.Assemble) {
	in, shape, budget := k.in(0), slices.Clone(k.shapes.outputs[0].Shape), k.budget
	request := groups.Request{Kind: kind, Type: in.Type(), Shape: dense.Format(shape), Tag: in.Shape()[0]}
	return request, func(result groups.Result) (*tensor.Tensor, error) {
		shape[0] = 0
		for _, rows := range result.Tags {
			if shape[0] += received(rows); shape[0] < 0 {
				return nil, errs.Invalid("the length of the first axis overflows")
			}
		}
		out, err := budget.Allocate(in.Type(), shape)
		if err != nil {
			return nil, err
		}
		rest := out.Bytes()
		for _, part := range result.Parts {
			rest = rest[copy(rest, part):]
		}
		return (*tensor.Tensor)(out), nil
	}
}
