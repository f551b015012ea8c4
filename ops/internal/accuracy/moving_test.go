package accuracy

import (
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// Stand-ins for an input in [moves].
const (
	aZero = -1 - iota
	aOne
)

// moves is the case of an op that only moves values. Output i is input from[i].
func moves(op string, l limits, count int, issue func(d dispatcher, x []handle) handle, from ...int) opCase {
	return opCase{op, count, issue, func(x []exact) (outputs []output) {
		for _, i := range from {
			if i < 0 {
				outputs = append(outputs, is(num(float64(aZero-i))))
			} else {
				outputs = append(outputs, inputs(x)[i])
			}
		}
		return outputs
	}, l}
}

// ofOne is moves for an op of one input.
func ofOne(op string, l limits, f func(d dispatcher, x handle) handle, from ...int) opCase {
	return moves(op, l, 1, func(d dispatcher, x []handle) handle { return f(d, x[0]) }, from...)
}

// ofThree is moves for an op on a matrix of three rows.
func ofThree(op string, l limits, f func(d dispatcher, x handle) handle, from ...int) opCase {
	return moves(op, l, 3, byColumn(f), from...)
}

func integers(d dispatcher, values ...int64) handle { return ops.Const(d, tensor.Vector(values)) }

// updating runs update on a variable that holds the first input. Replicas have a
// variable each, and only one of them counts.
func updating(update func(d dispatcher, v ops.Variable, x handle) handle) func(dispatcher, []handle) handle {
	return func(d dispatcher, x []handle) handle {
		v := ops.NewVariable(d, d.(*witness).dtype, tensor.Unknown)
		v.Assign(d, ops.StopGradient(d, x[0]))
		return ops.Broadcast(d, update(d, v, x[1]), 0)
	}
}

var (
	single     = limits{single: true}
	onReplicas = limits{replicas: true}
	opByOp     = limits{replicas: true, untraced: true}
	firstAxis  = ops.NewAttrs("axes", []int{0})
)

var movingCases = []opCase{
	ofOne("Identity", rounded, ops.Identity, 0),
	ofOne("ZerosLike", rounded, ops.ZerosLike, aZero),
	ofOne("OnesLike", rounded, ops.OnesLike, aOne),
	ofOne("Size", single, ops.Size, aOne),
	ofOne("ShapeOf", single, ops.ShapeOf, aOne),
	unary("StopGradient", rounded, func(x exact) output { return is(x) }),
	moves("After", rounded, 1, func(d dispatcher, x []handle) handle { return ops.After(d, x[0], x[0]) }, 0),
	unary("CheckNumerics", rounded, func(x exact) output {
		if !x.isFinite() {
			return is(zero)
		}
		return same(x)
	}).issuing(func(d dispatcher, x []handle) handle {
		zeros := ops.ZerosLike(d, x[0])
		return ops.CheckNumerics(d, ops.Select(d, ops.Equal(d, ops.Mul(d, x[0], zeros), zeros), x[0], zeros), "")
	}),

	ofOne("Reshape", rounded, func(d dispatcher, x handle) handle { return ops.Reshape(d, x, -1, 1) }, 0),
	ofOne("ReshapeDynamic", rounded, func(d dispatcher, x handle) handle { return ops.ReshapeDynamic(d, x, integers(d, 1, -1)) }, 0),
	ofOne("BroadcastTo", single, func(d dispatcher, x handle) handle { return ops.BroadcastTo(d, x, 3, 1) }, 0, 0, 0),
	ofOne("BroadcastToDynamic", rounded, func(d dispatcher, x handle) handle {
		return ops.BroadcastToDynamic(d, x, ops.ShapeOf(d, stack(d, x, x, x)))
	}, 0, 0, 0),
	ofOne("Fill", single, func(d dispatcher, x handle) handle { return ops.Fill(d, ops.Reshape(d, x), 3) }, 0, 0, 0),
	ofOne("FillDynamic", single, func(d dispatcher, x handle) handle { return ops.FillDynamic(d, ops.Reshape(d, x), integers(d, 3)) }, 0, 0, 0),
	ofThree("Transpose", rounded, func(d dispatcher, x handle) handle { return ops.Transpose(d, ops.Transpose(d, x), 1, 0) }, 0, 1, 2),
	ofThree("Slice", rounded, func(d dispatcher, x handle) handle { return ops.Slice(d, x, 0, 1, 2) }, 1),
	ofOne("troupe.Reserve", rounded, func(d dispatcher, x handle) handle { return ops.Concat(d, 0, ops.Reserve(d, x, 9), x) }, 0, 0),
	ofOne("Concat", rounded, func(d dispatcher, x handle) handle { return ops.Concat(d, 0, x, x, x) }, 0, 0, 0),
	ofThree("Gather", rounded, func(d dispatcher, x handle) handle { return ops.Gather(d, x, integers(d, 2, 0, 2, 2), 0) }, 2, 0, 2, 2),

	ofOne("Copy", limits{untraced: true}, func(d dispatcher, x handle) handle { return ops.Copy(d, x, "CPU:3") }, 0),
	moves("Pack", opByOp, 3, func(d dispatcher, x []handle) handle { return ops.AllGather(d, ops.Pack(d, x...)) }, 0, 1, 2),
	ofThree("Unpack", opByOp, func(d dispatcher, x handle) handle {
		parts := ops.Unpack(d, ops.Split(d, x, 0), 3)
		return ops.AllGather(d, ops.Pack(d, parts[2], parts[0], parts[2]))
	}, 2, 0, 2),
	ofThree("Join", opByOp, func(d dispatcher, x handle) handle {
		return ops.AllGather(d, ops.Split(d, ops.Join(d, ops.Split(d, x, 0), 0), 0))
	}, 0, 1, 2),
	ofThree("Split", rounded, func(d dispatcher, x handle) handle { return ops.AllGather(d, ops.Split(d, x, 0)) }, 0, 1, 2),
	ofOne("AllGather", onReplicas, func(d dispatcher, x handle) handle { return ops.AllGather(d, x) }, 0, 0, 0),
	ofThree("Broadcast", onReplicas, func(d dispatcher, x handle) handle { return ops.Broadcast(d, ops.Split(d, x, 0), 1) }, 1),
	ofThree("AllToAll", onReplicas, func(d dispatcher, x handle) handle {
		return ops.AllGather(d, ops.AllToAll(d, ops.Slice(d, x, 0, 1, 3)))
	}, 1, 1, 1, 2, 2, 2),

	binary("AssignVariable", rounded, func(_, b exact) output { return is(b).by(1, one) }).
		issuing(updating(func(d dispatcher, v ops.Variable, x handle) handle { return v.Assign(d, x) })),
	binary("AssignAddVariable", rounded, func(a, b exact) output { return is(a.add(b)).by(1, one) }).
		issuing(updating(func(d dispatcher, v ops.Variable, x handle) handle { return v.AssignAdd(d, x) })),
	binary("AssignSubVariable", rounded, func(a, b exact) output { return is(a.sub(b)).by(1, one.neg()) }).
		issuing(updating(func(d dispatcher, v ops.Variable, x handle) handle { return v.AssignSub(d, x) })),
	binary("ReadVariable", rounded, func(a, b exact) output { return is(a.add(b)).by(1, one) }).
		issuing(updating(func(d dispatcher, v ops.Variable, x handle) handle { return ops.Add(d, v.Read(d), x) })),
	binary("troupe.AssignAll", rounded, func(_, b exact) output { return is(b) }).
		issuing(updating(func(d dispatcher, v ops.Variable, x handle) handle {
			ops.AssignAll(d, []ops.Variable{v}, []handle{x})
			return v.Read(d)
		})),

	// The ops that gradient rules issue.
	ofOne("CheckGradient", rounded, func(d dispatcher, x handle) handle { return apply(d, "CheckGradient", ops.Attrs{}, x, x) }, 0),
	ofOne("SumGrad", rounded, func(d dispatcher, x handle) handle { return apply(d, "SumGrad", firstAxis, x, stack(d, x, x)) }, 0, 0),
	{"MeanGrad", 1, func(d dispatcher, x []handle) handle {
		return apply(d, "MeanGrad", firstAxis, x[0], stack(d, x[0], x[0], x[0]))
	}, func(x []exact) []output {
		third := is(x[0].div(num(3)), one.div(num(3)))
		return []output{third, third, third}
	}, rounded},
	ofThree("SliceLike", rounded, func(d dispatcher, x handle) handle {
		return apply(d, "SliceLike", ops.Attrs{}, x, ops.Slice(d, x, 0, 0, 1), integers(d, 2))
	}, 2),
	ofOne("PadLike", rounded, func(d dispatcher, x handle) handle {
		return apply(d, "PadLike", ops.Attrs{}, stack(d, x), stack(d, x, x), integers(d, 1))
	}, aZero, 0),
	ofOne("OneHotLike", rounded, func(d dispatcher, x handle) handle {
		return ops.Transpose(d, apply(d, "OneHotLike", ops.Attrs{}, secondLabel(d, x), ops.Transpose(d, stack(d, x, x))))
	}, aZero, aOne),
	{"GatherGrad", 3, func(d dispatcher, x []handle) handle {
		return apply(d, "GatherGrad", ops.Attrs{}, stack(d, x...), stack(d, x[0], x[0]), integers(d, 1, 1, 1))
	}, func(x []exact) []output { return []output{is(zero), sumOf(append(inputs(x), is(zero))...)} }, summing},
}
