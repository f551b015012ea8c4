package ops

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// Each component of a gradient belongs to that replica's component alone, even
// where all replicas hold one value. So what a collective copied to every
// replica, its gradient adds up from all of them.
func init() {
	allReduceOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		if collectives.Op(Attr[int](b.Attrs, "op")) == collectives.Mean {
			return apply(d, allReduceOp, b.Attrs, b.Upstream[0])
		}
		return shareOut(d, b, AllReduce(d, b.Upstream[0], collectives.Sum, levelOf(b.Attrs)...))
	})
	reduceScatterOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		return shareOut(d, b, AllGather(d, b.Upstream[0], levelOf(b.Attrs)...))
	})
	broadcastOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		level := levelOf(b.Attrs)
		isRoot := Equal(d, ReplicaIndex(d, level...), Scalar(d, int32(Attr[int](b.Attrs, "root"))))
		return where(d, isRoot, AllReduce(d, b.Upstream[0], collectives.Sum, level...))
	})
	allGatherOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		level := levelOf(b.Attrs)
		lengths := AllGather(d, lengthOf(d, b.Inputs[0], 0), level...)
		return Gather(d, AllReduce(d, b.Upstream[0], collectives.Sum, level...), replicaRows(d, ownRows, lengths, level), 0)
	})
	allToAllOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		level := levelOf(b.Attrs)
		lengths := AllGather(d, lengthOf(d, b.Inputs[0], 0), level...)
		padded := Gather(d, b.Upstream[0], replicaRows(d, paddedRows, lengths, level), 0)
		return Gather(d, AllToAll(d, padded, level...), replicaRows(d, unpaddedRows, lengths, level), 0)
	})
	noGradient(replicaRowsOp)

	for _, op := range []*Op{allReduceOp, broadcastOp, allGatherOp} {
		op.traits.Varies = sameAlongLevel
	}
	for _, op := range []*Op{reduceScatterOp, allToAllOp, replicaRowsOp} {
		op.traits.Varies = variesAlongLevel
	}
}

// shareOut gives each replica its part in g, the gradient of a whole reduction.
func shareOut(d Dispatcher, b Backward, g Handle) Handle {
	x, op, level := b.Inputs[0], collectives.Op(Attr[int](b.Attrs, "op")), levelOf(b.Attrs)
	count := func(cond Handle) Handle { return AllReduce(d, Cast(d, cond, tensor.Int32), collectives.Sum, level...) }
	switch op {
	case collectives.Sum:
		return g
	case collectives.Mean:
		return divideByCount(d, g, ReplicaCount(d, level...))
	case collectives.Min, collectives.Max:
		chosen := attains(d, x, AllReduce(d, x, op, level...))
		return where(d, chosen, divideByCount(d, g, count(chosen)))
	case collectives.Prod:
		return Mul(d, g, productOfOthers(d, x, level))
	}
	return Handle{}
}

// productOfOthers multiplies afresh for each replica. Dividing the whole
// product by x would fail at a zero, and where that product overflows.
func productOfOthers(d Dispatcher, x Handle, level []ReplicaOption) Handle {
	me := ReplicaIndex(d, level...)
	one, flat := Reshape(d, number(d, 1, x), 1, 1), Reshape(d, x, 1, -1)
	owners := AllGather(d, Reshape(d, me, 1, 1), level...)
	factors := Select(d, Equal(d, owners, me), one, flat)
	return ReshapeDynamic(d, ReduceScatter(d, factors, collectives.Prod, level...), ShapeOf(d, x))
}

// The lists of rows that ReplicaRows can give.
const (
	// ownRows finds a replica's input in the concatenation of all.
	ownRows = "own"
	// paddedRows repeats rows of an all-to-all's result until its pieces are of
	// one length, so that another all-to-all sends each back to where it came from.
	paddedRows = "padded"
	// unpaddedRows drops those repeats from what comes back.
	unpaddedRows = "unpadded"
)

// ReplicaRows takes the number of rows that each replica brought to a
// collective, and returns the indices by which a Gather takes its result apart.
// A Join sees only the replicas of this process, and so adds a list of which they are.
var replicaRowsOp = builtin(perElement(1), Def{
	Name:   "ReplicaRows",
	Inputs: Variadic,
	Attrs:  NewAttrs("rows", ownRows, opcore.LevelAttr, opcore.AllLevels),
	Shape: func(c *ShapeContext) error {
		if lengths := c.inputs[0]; !lengths.mayEqual(Spec{DType: tensor.Int64, Shape: c.unknownShape(1)}) {
			return fmt.Errorf("the lengths must be a vector of int64s, not %v", lengths)
		}
		if n := len(c.inputs); n > 2 || n == 2 && c.inputs[1].DType != tensor.Int32 {
			return errors.New("the lengths may be followed only by one list of int32s")
		}
		c.outputs[0] = Spec{DType: tensor.Int64, Shape: c.unknownShape(1)}
		return nil
	},
	Kernel: func(k *KernelContext) error {
		lengths := dense.Data[int64](k.in(0))
		me, replicas := k.Replica(), k.Replicas()
		if k.NumInputs() == 2 {
			owners := dense.Data[int32](k.in(1))
			me, replicas = slices.Index(owners, int32(me)), len(owners)
		}
		if me < 0 || len(lengths) == 0 || replicas%len(lengths) != 0 {
			return errs.Invalid("%d lengths do not fit %d replicas", len(lengths), replicas)
		}
		runs, err := rowRuns(Attr[string](k.Attrs(), "rows"), lengths, me%len(lengths))
		if err != nil {
			return err
		}
		total := 0
		for _, run := range runs {
			total += run.length + run.padding
		}
		out, err := dense.New(elem.Int64, []int{total})
		if err != nil {
			return err
		}
		rows := dense.Data[int64](out)
		for _, run := range runs {
			for i := range run.length {
				rows[i] = int64(run.start + i)
			}
			rows = rows[run.length+run.padding:]
		}
		k.SetOutput(0, (*tensor.Tensor)(out))
		return nil
	},
})

func replicaRows(d Dispatcher, which string, lengths Handle, level []ReplicaOption) Handle {
	return applyAt(d, replicaRowsOp, level, []any{"rows", which}, lengths)
}

// A rowRun is consecutive rows, and then row 0 as many times as it has padding.
type rowRun struct{ start, length, padding int }

func rowRuns(which string, lengths []int64, me int) ([]rowRun, error) {
	longest := int64(0)
	for _, n := range lengths {
		if n < 0 || n > int64(dense.MaxBytes()/len(lengths)) {
			return nil, errs.Invalid("a replica cannot have %d rows", n)
		}
		longest = max(longest, n)
	}
	piece := func(n int64, replica int) int {
		start, end := shardOf(int(n), replica, len(lengths))
		return end - start
	}
	runs, start := make([]rowRun, len(lengths)), 0
	for other, n := range lengths {
		switch which {
		case ownRows:
			if other == me {
				runs[other] = rowRun{start, int(n), 0}
			}
			start += int(n)
		case paddedRows:
			runs[other] = rowRun{start, piece(n, me), piece(longest, me) - piece(n, me)}
			start += piece(n, me)
		case unpaddedRows:
			runs[other] = rowRun{start, piece(lengths[me], other), 0}
			start += piece(longest, other)
		default:
			return nil, errs.Invalid("%q is not a list of rows", which)
		}
	}
	return runs, nil
}
