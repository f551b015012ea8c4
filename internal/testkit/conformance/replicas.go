package conformance

import (
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var replicaCases = []opCase{
	{"Const", allTypes, drawConst},
	{"Copy", allTypes, unary(copyHere, 0, same)},
	{"After", allTypes, alike(func(d ops.Dispatcher, x, other ops.Handle) ops.Handle { return ops.After(d, x, other) }, first)},
	{"Pack", allTypes, drawRepack},
	{"Unpack", allTypes, drawRepack},
	{"ReplicaIndex", []tensor.DType{tensor.Int32}, counting(ops.ReplicaIndex, func(replica, _ int) int { return replica })},
	{"ReplicaCount", []tensor.DType{tensor.Int32}, counting(ops.ReplicaCount, func(_, replicas int) int { return replicas })},
	{"ReplicaRows", []tensor.DType{tensor.Int64}, drawReplicaRows},
	{"Split", allTypes, drawSplit},
	{"Join", allTypes, drawJoin},
	{"AllReduce", allTypes, reducing(ops.AllReduce, 0, func(a array, _, _ int) array { return a })},
	{"ReduceScatter", allTypes, reducing(ops.ReduceScatter, 1, rowsFor)},
	{"Broadcast", allTypes, drawBroadcast},
	{"AllGather", allTypes, exchanging(ops.AllGather, func(a array, _, _ int) array { return a })},
	{"AllToAll", allTypes, exchanging(ops.AllToAll, rowsFor)},
}

// copyHere brings x to the device under test, where placed puts an op that
// names none.
func copyHere(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Copy(d, x, "") }

func first(a, _ float64) float64 { return a }

// alike draws an op of two operands that have one shape.
func alike(op binaryOp, f func(a, b float64) float64) func(source) trial {
	return func(s source) trial {
		tr := pairwise(op, f)(s)
		tr.inputs[1] = tr.inputs[0]
		return tr
	}
}

func drawConst(s source) trial {
	a := s.input(s.shape(0)).draw()
	return trial{
		issue: func(d ops.Dispatcher, _ []ops.Handle) ops.Handle {
			t, _ := a.tensor() // Const refuses nil
			return copyHere(d, ops.Const(d, t))
		},
		model: func([]array) array { return a },
	}
}

func drawRepack(s source) trial {
	members := len(s.device.Replicas)
	tr := unary(func(d ops.Dispatcher, x ops.Handle) ops.Handle {
		return ops.Pack(d, ops.Unpack(d, x, max(members, 1))...)
	}, 0, same)(s)
	tr.refused = members == 0
	return tr
}

func counting(op func(ops.Dispatcher, ...ops.ReplicaOption) ops.Handle, f func(replica, replicas int) int) func(source) trial {
	return func(source) trial {
		return trial{
			issue:  func(d ops.Dispatcher, _ []ops.Handle) ops.Handle { return op(d) },
			across: func(all [][]array, replica int) array { return scalarOf(tensor.Int32, f(replica, len(all))) },
		}
	}
}

// piece returns a replica's share of a along an axis. Entries are dealt like
// cards to find how many each gets.
func piece(a array, axis, replica, replicas int) array {
	start, end := 0, 0
	for entry := range a.shape[axis] {
		start += int(truth(entry%replicas < replica))
		end += int(truth(entry%replicas <= replica))
	}
	return modelSlice(a.shape, axis, start, end)([]array{a})
}

func rowsFor(a array, replica, replicas int) array { return piece(a, 0, replica, replicas) }

// operands returns the only operand of each replica.
func operands(all [][]array) []array { return slices.Concat(all...) }

func drawSplit(s source) trial {
	shape := s.shape(1)
	axis, written := s.axis(shape)
	return trial{
		inputs: []input{s.input(shape)},
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Split(d, in[0], written) },
		across: func(all [][]array, replica int) array { return piece(all[replica][0], axis, replica, len(all)) },
	}
}

func drawJoin(s source) trial {
	shape := s.shape(1)
	axis, written := s.axis(shape)
	return trial{
		inputs: []input{s.input(shape)},
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return copyHere(d, ops.Join(d, in[0], written)) },
		across: func(all [][]array, _ int) array { return joined(operands(all), axis) },
	}
}

func drawBroadcast(s source) trial {
	root := s.IntN(s.device.size())
	return trial{
		inputs: s.broadcasting(1),
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Broadcast(d, in[0], root) },
		across: func(all [][]array, _ int) array { return all[root][0] },
	}
}

// A share is the part of an array that goes to one replica.
type share func(a array, replica, replicas int) array

func exchanging(op func(ops.Dispatcher, ops.Handle, ...ops.ReplicaOption) ops.Handle, part share) func(source) trial {
	return func(s source) trial {
		return trial{
			inputs: []input{s.input(s.shape(1))},
			issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return op(d, in[0]) },
			across: func(all [][]array, replica int) array {
				parts := operands(all)
				for i := range parts {
					parts[i] = part(parts[i], replica, len(all))
				}
				return joined(parts, 0)
			},
		}
	}
}

type reducer struct {
	op      collectives.Op
	types   []tensor.DType
	combine func(a, b float64) float64
}

var reducers = []reducer{
	{collectives.Sum, numberTypes, add},
	{collectives.Prod, floatTypes, multiply}, // a float64 cannot hold a long product of integers
	{collectives.Mean, floatTypes, add},
	{collectives.Min, numberTypes, lesser},
	{collectives.Max, numberTypes, greater},
	{collectives.All, boolTypes, lesser},
	{collectives.Any, boolTypes, greater},
	{collectives.BitAnd, integerTypes, func(a, b float64) float64 { return float64(int64(a) & int64(b)) }},
	{collectives.BitOr, integerTypes, func(a, b float64) float64 { return float64(int64(a) | int64(b)) }},
	{collectives.BitXor, integerTypes, func(a, b float64) float64 { return float64(int64(a) ^ int64(b)) }},
}

// tree combines x in the documented order, and rounds where the engine must, so
// that the model gives the very bits.
func (r reducer) tree(t tensor.DType, x []float64) float64 {
	if len(x) == 1 {
		return x[0]
	}
	split := 1
	for 2*split < len(x) {
		split *= 2
	}
	v := r.combine(r.tree(t, x[:split]), r.tree(t, x[split:]))
	if isFloat(t) && t != tensor.Float64 {
		v = formats[tensor.Float32].round(v)
	}
	return v
}

func reducing(op func(ops.Dispatcher, ops.Handle, collectives.Op, ...ops.ReplicaOption) ops.Handle, minRank int, part share) func(source) trial {
	return func(s source) trial {
		r := pick(s, reducers)
		for !slices.Contains(r.types, s.dtype) {
			r = pick(s, reducers)
		}
		whole := zip(s.dtype, func(x []float64) float64 {
			if r.op == collectives.Mean {
				return r.tree(s.dtype, x) / float64(len(x))
			}
			return r.tree(s.dtype, x)
		})
		return trial{
			inputs: []input{s.input(s.shape(minRank))},
			issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return op(d, in[0], r.op) },
			across: func(all [][]array, replica int) array { return part(whole(operands(all)), replica, len(all)) },
		}
	}
}
