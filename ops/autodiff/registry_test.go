package autodiff_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

// A use is one way to call an op, on float64 inputs of the given shapes.
type use struct {
	f      autodiff.Func
	shapes [][]int
}

func on(f autodiff.Func, shapes ...[]int) use { return use{f, shapes} }

func dims(lengths ...int) []int { return lengths }

func elementwise(op func(dispatcher, handle) handle) []use {
	return []use{on(unary(op), dims(2, 2)), on(unary(op), nil), on(unary(op), dims(0, 2))}
}

func ofPositive(op func(dispatcher, handle) handle) []use {
	return elementwise(func(d dispatcher, x handle) handle { return op(d, ops.Abs(d, x)) })
}

func broadcasting(op func(dispatcher, handle, handle) handle) []use {
	f := binary(op)
	return []use{on(f, dims(2), dims(2)), on(f, dims(2, 1), dims(3)), on(f, nil, dims(1, 2)), on(f, dims(0, 2), dims(2))}
}

func reducing(op func(dispatcher, handle, ...int) handle) (uses []use) {
	for _, axes := range [][]int{nil, {0}, {-1, 0}, {1, ops.KeepDims}, {ops.KeepDims}} {
		uses = append(uses, on(func(d dispatcher, in []handle) handle { return op(d, in[0], axes...) }, dims(2, 3, 2)))
	}
	return uses
}

func products(op func(dispatcher, handle, handle, ...ops.MatMulOption) handle, batchA, batchB []int) (uses []use) {
	for opt := range ops.TransposeA | ops.TransposeB + 1 {
		a, b := dims(2, 3), dims(3, 1)
		if opt&ops.TransposeA != 0 {
			slices.Reverse(a)
		}
		if opt&ops.TransposeB != 0 {
			slices.Reverse(b)
		}
		f := func(d dispatcher, in []handle) handle { return op(d, in[0], in[1], opt) }
		uses = append(uses, on(f, slices.Concat(batchA, a), slices.Concat(batchB, b)))
	}
	return uses
}

func alone(f func(d dispatcher, x handle) handle, shape ...int) []use {
	return []use{on(unary(f), shape)}
}

// named calls an op that has no function, with int64 constants after its floats.
func named(op string, attrs ops.Attrs, integers ...*tensor.Tensor) autodiff.Func {
	return func(d dispatcher, in []handle) handle {
		return ops.Apply(d, must(ops.Lookup(op)), attrs, slices.Concat(in, constants(d, integers...))...)[0]
	}
}

func indices(values ...int64) *tensor.Tensor { return tensor.Vector(values) }

func updating(update func(ops.Variable, dispatcher, handle) handle) []use {
	return alone(func(d dispatcher, x handle) handle {
		v := ops.NewVariable(d, tensor.Float64, 2)
		v.Assign(d, ops.Const(d, wave(0, 2)))
		return update(v, d, x)
	}, 2)
}

// A team is where the collectives run: a device of so many members, and a level.
type team struct {
	members int
	level   []ops.ReplicaOption
}

// ragged gives the replicas different numbers of rows, some of them none.
func (t team) ragged(op func(dispatcher, handle, ...ops.ReplicaOption) handle) (uses []use) {
	for _, rows := range []int{2, 7} {
		uses = append(uses, alone(func(d dispatcher, x handle) handle { return op(d, ops.Split(d, x, 0), t.level...) }, rows, 2)...)
	}
	return uses
}

func (t team) reducing(op func(dispatcher, handle, collectives.Op, ...ops.ReplicaOption) handle) (uses []use) {
	for _, reduction := range []collectives.Op{collectives.Sum, collectives.Mean, collectives.Prod, collectives.Min, collectives.Max} {
		uses = append(uses, alone(func(d dispatcher, x handle) handle { return op(d, x, reduction, t.level...) }, 4, 1)...)
	}
	return uses
}

func (t team) repacking() []use {
	if t.members == 0 {
		return nil
	}
	return alone(func(d dispatcher, x handle) handle {
		components := ops.Unpack(d, x, t.members)
		components[0] = ops.Join(d, x, 0) // leaves an output unused, and packs an ordinary tensor
		return ops.Pack(d, components...)
	}, 2)
}

func (t team) uses() map[string][]use {
	shape := func(d dispatcher) handle { return ops.Const(d, indices(2, 3)) }
	uses := map[string][]use{
		"Add": broadcasting(ops.Add), "Sub": broadcasting(ops.Sub), "Mul": broadcasting(ops.Mul),
		"Div": broadcasting(ops.Div), "DivNoNaN": broadcasting(ops.DivNoNaN),
		"Minimum": broadcasting(ops.Minimum), "Maximum": broadcasting(ops.Maximum),
		"Pow":     broadcasting(func(d dispatcher, a, b handle) handle { return ops.Pow(d, ops.Abs(d, a), b) }),
		"AddN":    broadcasting(func(d dispatcher, a, b handle) handle { return ops.AddN(d, a, b, a) }),
		"Select":  broadcasting(func(d dispatcher, a, b handle) handle { return ops.Select(d, ops.Less(d, a, b), a, b) }),
		"MulAdd":  {on(named("MulAdd", ops.Attrs{}), dims(2, 1), dims(2), dims(1, 1, 2))},
		"BiasAdd": {on(binary(ops.BiasAdd), dims(2, 2, 3), dims(3))},

		"Neg": elementwise(ops.Neg), "Abs": elementwise(ops.Abs), "Square": elementwise(ops.Square), "Exp": elementwise(ops.Exp),
		"Sin": elementwise(ops.Sin), "Cos": elementwise(ops.Cos), "Erf": elementwise(ops.Erf), "Tanh": elementwise(ops.Tanh),
		"ReLU": elementwise(ops.ReLU), "Sigmoid": elementwise(ops.Sigmoid), "GELU": elementwise(ops.GELU),
		"Log": ofPositive(ops.Log), "Log1p": ofPositive(ops.Log1p), "Sqrt": ofPositive(ops.Sqrt), "Rsqrt": ofPositive(ops.Rsqrt),
		"Identity":      elementwise(ops.Identity),
		"Cast":          alone(func(d dispatcher, x handle) handle { return ops.Cast(d, x, tensor.Float64) }, 2),
		"CastLike":      broadcasting(ops.CastLike),
		"CheckNumerics": alone(func(d dispatcher, x handle) handle { return ops.CheckNumerics(d, x, "") }, 2),

		"Sum": reducing(ops.Sum), "Mean": reducing(ops.Mean), "Min": reducing(ops.Min), "Max": reducing(ops.Max),
		"MatMul": products(ops.MatMul, nil, nil), "BatchMatMul": products(ops.BatchMatMul, dims(2, 1), dims(2)),
		"troupe.MixedMatMul": products(ops.MixedMatMul, dims(2), nil),
		"troupe.MatMulLike":  {on(named("troupe.MatMulLike", ops.Attrs{}), dims(2, 1, 1, 2), dims(2, 2, 2), dims(2, 1, 2, 1, 2))},
		"troupe.QuantizedMatMul": {on(func(d dispatcher, in []handle) handle {
			weights := ops.Const(d, must(tensor.Wrap([]int8{1, -2, 3, 0, 2, -1}, 2, 3)))
			return ops.QuantizedMatMul(d, in[0], weights, in[1], ops.TransposeB)
		}, dims(2, 1, 3), dims(2))},
		"Softmax": alone(ops.Softmax, 2, 3), "LogSoftmax": alone(ops.LogSoftmax, 2, 3),
		"SoftmaxCrossEntropy": {on(named("SoftmaxCrossEntropy", ops.Attrs{}, indices(2, 0)), dims(2, 3))},

		"troupe.SiLU":      elementwise(ops.SiLU),
		"troupe.RMSNorm":   {on(named("troupe.RMSNorm", ops.Attrs{}), dims(2, 3), dims(3))},
		"troupe.LayerNorm": {on(named("troupe.LayerNorm", ops.NewAttrs("epsilon", 0.1)), dims(2, 3), dims(3), dims(3))},
		"troupe.NormGrad":  {on(named("troupe.NormGrad", ops.NewAttrs("epsilon", 0.1, "centred", true)), dims(3), dims(3), dims(3))},
		"troupe.Rotary":    {on(named("troupe.Rotary", ops.NewAttrs("frequencies", wave(1, 2)), indices(3, 1)), dims(2, 1, 4))},
		"troupe.Attention": {on(named("troupe.Attention", ops.Attrs{}), dims(2, 2, 2), dims(3, 1, 2), dims(3, 1, 2))},
		"troupe.Reserve":   alone(func(d dispatcher, x handle) handle { return ops.Concat(d, 0, ops.Reserve(d, x, 2), x) }, 2),

		"troupe.AttentionGrad": nil, // its rule only says that there is no second derivative

		"Reshape":            alone(func(d dispatcher, x handle) handle { return ops.Reshape(d, x, -1, 2) }, 2, 3),
		"ReshapeDynamic":     alone(func(d dispatcher, x handle) handle { return ops.ReshapeDynamic(d, x, shape(d)) }, 6),
		"BroadcastTo":        alone(func(d dispatcher, x handle) handle { return ops.BroadcastTo(d, x, 2, 2, 3) }, 2, 1),
		"BroadcastToDynamic": alone(func(d dispatcher, x handle) handle { return ops.BroadcastToDynamic(d, x, shape(d)) }, 3),
		"Fill":               alone(func(d dispatcher, x handle) handle { return ops.Fill(d, x, 2, 3) }),
		"FillDynamic":        alone(func(d dispatcher, x handle) handle { return ops.FillDynamic(d, x, shape(d)) }),
		"Transpose": slices.Concat(
			alone(func(d dispatcher, x handle) handle { return ops.Transpose(d, x) }, 2, 3),
			alone(func(d dispatcher, x handle) handle { return ops.Transpose(d, x, 1, -1, 0) }, 2, 2, 2)),
		"Slice": slices.Concat(
			alone(func(d dispatcher, x handle) handle { return ops.Slice(d, x, 0, 1, 2) }, 3, 2),
			alone(func(d dispatcher, x handle) handle { return ops.Slice(d, x, -1, -2, ops.ToEnd) }, 2, 3)),
		"Concat": {
			on(func(d dispatcher, in []handle) handle { return ops.Concat(d, -1, in...) }, dims(2, 1), dims(2, 0), dims(2, 2)),
			on(func(d dispatcher, in []handle) handle { return ops.Concat(d, 0, in[0], in[0], in[0]) }, dims(2, 2)),
		},
		"Gather": {
			on(named("Gather", ops.Attrs{}, indices(2, 0, 2)), dims(3, 2)),
			on(named("Gather", ops.NewAttrs("axis", -1), tensor.Scalar(int64(1))), dims(2, 3)),
		},

		"SumLike":       {on(binary(ops.SumLike), dims(2, 2, 3), dims(2, 1))},
		"ReLUGrad":      {on(named("ReLUGrad", ops.Attrs{}), dims(4), dims(4))},
		"SumGrad":       {on(named("SumGrad", ops.NewAttrs("axes", dims(0))), dims(3), dims(2, 3))},
		"MeanGrad":      {on(named("MeanGrad", ops.NewAttrs("axes", dims(1))), dims(2), dims(2, 3))},
		"SliceLike":     {on(named("SliceLike", ops.Attrs{}, indices(1)), dims(4), dims(2))},
		"PadLike":       {on(named("PadLike", ops.Attrs{}, indices(-3)), dims(2), dims(4))},
		"GatherGrad":    {on(named("GatherGrad", ops.Attrs{}, indices(2, 0, 2)), dims(3), dims(4))},
		"CheckGradient": {on(named("CheckGradient", ops.Attrs{}), dims(2), dims(2))},

		"troupe.Widen":          {on(named("troupe.Widen", ops.Attrs{}), dims(2))},
		"troupe.Narrow":         {on(named("troupe.Narrow", ops.Attrs{}), dims(2), dims(2))},
		"troupe.DivisorGrad":    {on(named("troupe.DivisorGrad", ops.Attrs{}), dims(2, 1), dims(2), dims(1, 1, 2))},
		"troupe.LogSoftmaxGrad": {on(named("troupe.LogSoftmaxGrad", ops.Attrs{}), dims(2, 3), dims(2, 3))},
		"troupe.TanhSlope":      {on(named("troupe.TanhSlope", ops.Attrs{}), dims(4))},
		"troupe.GELUSlope":      {on(named("troupe.GELUSlope", ops.Attrs{}), dims(4))},
		"troupe.ErfSlope":       {on(named("troupe.ErfSlope", ops.Attrs{}), dims(4))},
		"troupe.PowSlope": broadcasting(func(d dispatcher, a, b handle) handle {
			return named("troupe.PowSlope", ops.Attrs{})(d, []handle{ops.Abs(d, a), b})
		}),

		"AssignVariable": updating(ops.Variable.Assign), "AssignAddVariable": updating(ops.Variable.AssignAdd),
		"AssignSubVariable": updating(ops.Variable.AssignSub),
		"ReadVariable":      nil, // a variable is no input of the checker: see TestVariables

		"After": broadcasting(func(d dispatcher, a, b handle) handle { return ops.After(d, a, b) }),
		"Copy": alone(func(d dispatcher, x handle) handle {
			return ops.Copy(d, ops.AllReduce(d, x, collectives.Sum), "CPU:1")
		}, 2),
		"Pack": t.repacking(), "Unpack": t.repacking(),
		"Split":     alone(func(d dispatcher, x handle) handle { return ops.Split(d, x, -1, t.level...) }, 2, 5),
		"Join":      alone(func(d dispatcher, x handle) handle { return ops.Join(d, ops.Split(d, x, 1), -1) }, 2, 5),
		"AllReduce": t.reducing(ops.AllReduce), "ReduceScatter": t.reducing(ops.ReduceScatter),
		"AllGather": t.ragged(ops.AllGather), "AllToAll": t.ragged(ops.AllToAll),
		"Broadcast": alone(func(d dispatcher, x handle) handle { return ops.Broadcast(d, x, min(t.members, 1), t.level...) }, 2),
	}
	maps.Copy(uses, sequenceUses())
	return uses
}

// A witness notes whether an op was issued, so that no use stands in for an op
// that it does not run.
type witness struct {
	next dispatcher
	op   string
	seen bool
}

func (w *witness) Dispatch(call ops.Call) []handle {
	w.seen = w.seen || call.Op.Name() == w.op
	return w.next.Dispatch(call)
}

// differing runs f on inputs that no two replicas share, and weights each
// replica's result differently.
func differing(f autodiff.Func) autodiff.Func {
	return func(d dispatcher, in []handle) handle {
		factor := ops.Exp(d, ops.Mul(d, ops.Cast(d, ops.ReplicaIndex(d), tensor.Float64), ops.Scalar(d, 0.1)))
		scaled := make([]handle, len(in))
		for i, x := range in {
			scaled[i] = ops.Mul(d, x, factor)
		}
		return ops.Div(d, f(d, scaled), factor)
	}
}

// derived returns a function of f's gradients. The sine makes what flows back
// into f depend on the inputs too.
func derived(f autodiff.Func) autodiff.Func {
	return func(d dispatcher, in []handle) handle {
		total := ops.Scalar(d, 0.0)
		for _, g := range gradients(d, func(d dispatcher, in []handle) handle { return ops.Sin(d, f(d, in)) }, in...) {
			if g != none {
				total = ops.Add(d, total, ops.Sum(d, ops.Square(d, g)))
			}
		}
		return total
	}
}

func TestEveryOpHasARuleAndAUseOrIsNotDifferentiable(t *testing.T) {
	uses := team{}.uses()
	for _, name := range ops.Names() {
		def := must(ops.Lookup(name)).Def()
		if _, listed := uses[name]; def.NoGradient == listed || def.NoGradient == (def.Gradient != nil) {
			t.Errorf("%s: NoGradient is %v; it has a rule: %v; it has a use in this file: %v", name, def.NoGradient, def.Gradient != nil, listed)
		}
	}
}

func TestEveryGradientAndItsOwnMatchCentralDifferences(t *testing.T) {
	testenv.Slow(t)
	f := enginetest.New(t)
	mesh := f.Parallel(f.P, f.Parallel("CPU:2", "CPU:3"))
	acrossReplicas := []string{"Split", "AllReduce", "ReduceScatter", "AllGather", "AllToAll", "Broadcast", "Pack", "Join"}
	for _, where := range []struct {
		name, device string
		team         team
		only         []string
	}{
		{"one CPU", "CPU:1", team{}, nil},
		{"three replicas", f.Parallel("CPU:0", "CPU:1", "CPU:2"), team{members: 3}, nil},
		{"nested", f.Parallel(f.P, "CPU:2"), team{members: 2}, acrossReplicas},
		{"outer level", mesh, team{2, []ops.ReplicaOption{ops.Level(0)}}, acrossReplicas},
		{"inner level", mesh, team{2, []ops.ReplicaOption{ops.Level(1)}}, acrossReplicas},
	} {
		for name, uses := range where.team.uses() {
			if where.only != nil && !slices.Contains(where.only, name) {
				continue
			}
			if testenv.Quick() {
				uses = uses[:min(len(uses), 1)]
			}
			t.Run(where.name+"/"+name, func(t *testing.T) {
				for _, u := range uses {
					u.check(t, f.Stream(t.Context()).On(where.device), name)
				}
			})
		}
	}
}

func (u use) inputs() (inputs []*tensor.Tensor) {
	for i, shape := range u.shapes {
		inputs = append(inputs, wave(float64(i+1), shape...))
	}
	return inputs
}

func (u use) check(t *testing.T, d dispatcher, op string) {
	inputs, w := u.inputs(), &witness{next: d, op: op}
	if u.f(w, constants(d, inputs...)); !w.seen {
		t.Error("the use never issued the op")
	}
	orders := []autodiff.Func{differing(u.f)}
	if !testenv.Race && op != "troupe.Attention" { // the second derivative takes most of the time
		orders = append(orders, derived(differing(u.f)))
	}
	for order, f := range orders {
		if err := autodiff.Check(t.Context(), d, f, inputs...); err != nil {
			t.Errorf("derivative %d, shapes %v: %v", order+1, u.shapes, err)
		}
	}
}
