package main

import (
	"context"
	"fmt"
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
	stalled          bool
}

// shardDevices makes a parallel device for each shard of this process. CPU:0 is in
// none, so a stalled shard holds up no op that goes there by default.
func shardDevices(eng *troupe.Engine, shards, replicas int) (devices []string, err error) {
	devices = make([]string, shards)
	for i := 0; i < shards && err == nil; i++ {
		cpus := make([]string, replicas)
		for j := range cpus {
			cpus[j] = fmt.Sprint("CPU:", 1+i*replicas+j)
		}
		devices[i], err = eng.Parallel(cpus...)
	}
	return devices, err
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

// newIndex loads every vector whose id falls to a shard, which counts from 1.
func newIndex(ctx context.Context, eng *troupe.Engine, device string, set settings, shard int) (*index, error) {
	var rows []float32
	var ids []int32
	for id := shard - 1; id < set.vectors; id += set.shards {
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
	x := &index{eng: eng, device: device, stalled: shard == set.stall}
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
