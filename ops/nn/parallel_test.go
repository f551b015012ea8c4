package nn_test

import (
	"path/filepath"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/tensor"
)

func TestParallelLayersEqualPlainOnes(t *testing.T) {
	f := enginetest.New(t)
	x := ops.RandomNormal(f.S, tensor.Float32, tensor.Shape{2, 3, 4}, 1)
	three := f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2"))
	for _, width := range []int{7, 2} { // with 2, a replica has no unit
		p := nn.NewParams(f.S, 1)
		gate, up := nn.NewLinear(p.In("gate"), 4, width), nn.NewLinear(p.In("up"), 4, width)
		hidden := ops.Mul(f.S, gate.Apply(f.S, x), up.Apply(f.S, x))
		want := f.Float64s(nn.NewLinear(p.In("down"), width, 2).Apply(f.S, hidden))

		alone := nn.NewRowParallel(nn.NewParams(three, 1).In("down"), width, 2)
		f.Near("a row-parallel layer alone", alone.Apply(three, nn.Split(three, hidden)), want...)

		build := func(d ops.Dispatcher, seed uint64) (*nn.Params, func() ops.Handle) {
			p := nn.NewParams(d, seed)
			gate, up := nn.NewColumnParallel(p.In("gate"), 4, width), nn.NewColumnParallel(p.In("up"), 4, width)
			down := nn.NewRowParallel(p.In("down"), width, 2)
			return p, func() ops.Handle {
				return down.Apply(d, gate.Apply(d, x).Map(d, func(d ops.Dispatcher, gate ops.Handle) ops.Handle {
					return ops.Mul(d, gate, up.Apply(d, x).Handle())
				}))
			}
		}
		p, parallel := build(three, 1)
		f.Near("on three replicas", parallel(), want...)

		file := filepath.Join(t.TempDir(), "model.safetensors")
		f.OK(checkpoint.Save(t.Context(), file, must(p.Variables().Capture(t.Context(), three, 0))))
		p, restored := build(f.SP, 2)
		f.OK(p.Variables().Restore(t.Context(), f.SP, must(checkpoint.Load(t.Context(), file))))
		f.Near("restored on two", restored(), want...)
	}
}

func TestParallelLayersRefuseRowsThatDiffer(t *testing.T) {
	f := enginetest.New(t)
	p := nn.NewParams(f.SP, 1)
	column, row := nn.NewColumnParallel(p.In("column"), 2, 4), nn.NewRowParallel(p.In("row"), 2, 4)
	spec := []ops.Spec{{DType: tensor.Float32, Shape: tensor.Shape{tensor.Unknown, 2}}}
	for _, layer := range []func(ops.Dispatcher, ops.Handle) ops.Handle{
		func(d ops.Dispatcher, x ops.Handle) ops.Handle { return column.Apply(d, x).Handle() },
		func(d ops.Dispatcher, x ops.Handle) ops.Handle { return row.Apply(d, nn.Split(d, x)) },
	} {
		traced := must(graph.Trace("layer", spec, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
			return []ops.Handle{layer(d, args[0])}
		}))
		for _, batch := range [][]float32{
			{1, 2, 3, 4},
			{1, 0, 0, 1, 0, 1, 1, 0}, // the same rows, in another order
			{0, 0, 0, 0, 0, 0},       // one row more
		} {
			mine := ops.Split(f.SP, enginetest.Floats(f.S, batch, len(batch)/2, 2), 0)
			f.Fails(layer(f.SP, mine), troupe.ErrInvalidArgument, "do not also split the batch", "(at parallel_test.go:")
			f.Fails(traced.Call(f.SP, mine)[0], troupe.ErrInvalidArgument, "do not also split the batch")
			f.OK(layer(f.SP, ops.AllGather(f.SP, mine)).Wait(t.Context()))
		}
	}
}

func TestPiecesKeepTheirRows(t *testing.T) {
	f := enginetest.New(t)
	row := nn.NewRowParallel(nn.NewParams(f.SP, 1), 2, 4)
	byRows := must(graph.Trace("byRows", []ops.Spec{{DType: tensor.Float32, UnknownRank: true}}, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		return []ops.Handle{ops.Split(d, args[0], 0)}
	}))
	pieces := nn.Split(f.SP, enginetest.Floats(f.S, []float32{1, 2, 3, 4}, 2, 2))
	for text, x := range map[string]nn.Pieces{
		"keep all the rows": pieces.Map(f.SP, func(d ops.Dispatcher, x ops.Handle) ops.Handle { return byRows.Call(d, x)[0] }),
		"is nil":            pieces.Map(f.SP, nil),
		"zero Handle":       {},
	} {
		f.Fails(row.Apply(f.SP, x), troupe.ErrInvalidArgument, text)
	}
}
