package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// An index is one shard's vectors, split over the replicas of a parallel device.
type index struct {
	eng              *troupe.Engine
	device           string
	rows, norms, ids ops.Handle
	firstShards      int // as given to newIndex
	stalled          bool
}

// appendVector stands in for a store of embeddings. Its numbers are whole and below
// 256, so up to 256 dimensions the float32 product of two such vectors is exact.
func appendVector(to []float32, id, dim int) []float32 {
	random := rand.NewPCG(uint64(id), 0)
	for range dim {
		to = append(to, float32(random.Uint64()>>56))
	}
	return to
}

// idsOf gives the vectors of a shard, which counts from 1. Those that began the service
// take turns, and each later one brings as many new vectors as the first has.
func idsOf(shard, firstShards, vectors int) (first, end, step int) {
	if shard <= firstShards {
		return shard - 1, vectors, firstShards
	}
	each := (vectors + firstShards - 1) / firstShards
	first = vectors + (shard-firstShards-1)*each
	return first, first + each, 1
}

// newIndex loads the vectors of a shard.
func newIndex(ctx context.Context, eng *troupe.Engine, device string, set settings, shard, firstShards int) (*index, error) {
	first, end, step := idsOf(shard, firstShards, set.vectors)
	if end > math.MaxInt32 {
		return nil, fmt.Errorf("the ids of shard %d would pass %d", shard, math.MaxInt32)
	}
	var rows []float32
	var ids []int32
	for id := first; id < end; id += step {
		rows, ids = appendVector(rows, id, set.dim), append(ids, int32(id))
	}
	matrix, err := tensor.Wrap(rows, len(ids), set.dim)
	if err != nil {
		return nil, err
	}
	column, err := tensor.Wrap(ids, len(ids))
	if err != nil {
		return nil, err
	}
	x := &index{eng: eng, device: device, firstShards: firstShards, stalled: shard == set.stall}
	s := eng.Stream(ctx).On(x.device)
	x.rows, x.ids = ops.Split(s, ops.Const(s, matrix), 0), ops.Split(s, ops.Const(s, column), 0)
	x.norms = ops.Sum(s, ops.Square(s, x.rows), 1)
	return x, s.Sync(ctx)
}

// search returns each replica's k nearest, as pairs of an id and a squared distance.
func (x *index) search(ctx context.Context, q *query) ([]float64, error) {
	vector, err := tensor.Wrap(q.Vector, len(q.Vector), 1)
	if err != nil {
		return nil, err
	}
	norm := 0.0
	for _, v := range q.Vector {
		norm += float64(v) * float64(v)
	}
	s := x.eng.Stream(ctx).On(x.device)
	dots := ops.MatMul(s, x.rows, ops.Const(s, vector))
	found := ops.Apply(s, nearestOp, ops.NewAttrs("k", q.K, "norm", norm, "stall", x.stalled), dots, x.norms, x.ids)[0]
	pairs, err := ops.Join(s, found, 0).Value(ctx)
	if err != nil {
		return nil, err
	}
	return tensor.View[float64](pairs)
}

// nearestOp takes each row's product with the query, its squared norm and its id.
var nearestOp = must(ops.NewOp(ops.Def{
	Name:   "Nearest",
	Inputs: 3,
	Attrs:  ops.NewAttrs("k", 1, "norm", 0.0, "stall", false),
	Shape: func(c *ops.ShapeContext) error {
		c.SetOutput(0, ops.Spec{DType: tensor.Float64, Shape: tensor.Shape{tensor.Unknown, 2}})
		return nil
	},
	Kernel: nearestKernel,
}))

func nearestKernel(k *ops.KernelContext) error {
	if ops.Attr[bool](k.Attrs(), "stall") {
		<-k.Context().Done()
		return k.Context().Err()
	}
	dots, norms, ids := must(tensor.View[float32](k.Input(0))), must(tensor.View[float32](k.Input(1))), must(tensor.View[int32](k.Input(2)))
	count, norm := ops.Attr[int](k.Attrs(), "k"), ops.Attr[float64](k.Attrs(), "norm")
	best := make([]neighbour, 0, count)
	for i, id := range ids {
		best = offer(best, count, neighbour{int(id), max(0, float64(norms[i])-2*float64(dots[i])+norm)})
	}
	pairs := make([]float64, 0, 2*len(best))
	for _, n := range best {
		pairs = append(pairs, float64(n.ID), n.SquaredDistance)
	}
	out, err := tensor.Wrap(pairs, len(best), 2)
	k.SetOutput(0, out)
	return err
}

// must is for what only a mistake in this file can fail. In a kernel, the panic
// would fail one request.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
