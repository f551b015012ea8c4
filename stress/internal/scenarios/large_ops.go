package scenarios

import (
	"runtime"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/stress/internal/model"
	"github.com/troupe-engine/troupe/stress/internal/trial"
	"github.com/troupe-engine/troupe/tensor"
)

// A matrix of this side is cut into pieces for idle cores, and its memory is used again.
const side = 384

// largeOps has streams share few devices, so that cores are left to help, and long programs must
// pause. Results are checked only at the end, when the memory of dead ones has gone to others.
func largeOps(t *trial.Trial) {
	replicas := min(t.Replicas, t.Between(1, 2))
	s := newStageOf(t, replicas)
	// Multiplying by this matrix reverses each row, with no rounding.
	reverse := make([]float32, side*side)
	for i := range side {
		reverse[i*side+side-1-i] = 1
	}
	stages := t.Between(1, 12)
	formula := func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		x, mirror := args[0], ops.Reshape(d, vector(d, reverse), side, side)
		for range stages {
			x = ops.Add(d, ops.Transpose(d, ops.MatMul(d, x, mirror)), args[0])
		}
		return []ops.Handle{ops.Reshape(d, ops.AllReduce(d, x, collectives.Max), side*side)}
	}
	compiled := must(graph.Trace("formula", []ops.Spec{{DType: tensor.Float32, Shape: tensor.Shape{side, side}}}, formula))

	t.Each(3, func(_ int, d *trial.Dice) {
		input := model.Row(d.Uint64(), 0, side*side)
		want := turnAndAdd(input, stages)
		for range 3 {
			ctx, cancelled, wait := s.perhapsCancelled(d)
			on := s.stream(ctx, d)
			args := []ops.Handle{ops.Reshape(on, vector(on, input), side, side)}
			var result ops.Handle
			if d.OneIn(2) {
				result = compiled.Call(on, args...)[0]
			} else {
				result = formula(on, args)[0]
			}
			if d.OneIn(3) {
				runtime.GC()
			}
			_ = result.Wait(t.Context()) // the check has its error
			wait()
			defer func() { t.Caused(s.holds(result, want, "large ops"), "large ops", append(cancelled, nil)...) }()
		}
	})
}

// turnAndAdd is the formula of largeOps.
//
//go:norace
func turnAndAdd(input []float32, stages int) []float32 {
	x := input
	for range stages {
		next := slices.Clone(input)
		for i := range side {
			for j := range side {
				next[i*side+j] += x[j*side+side-1-i]
			}
		}
		x = next
	}
	return x
}
