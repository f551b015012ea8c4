package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file joins variables that are sharded over processes. Its ops run on one CPU,
// which on a bound stream is one replica for each process.

const (
	host       = "CPU:0"
	captureKey = "checkpoint.Capture"
)

// spansProcesses reports whether other processes hold shards of v.
func spansProcesses(v ops.Variable) bool {
	_, _, sharded := opsInside.Sharding(v)
	node, _ := opcore.Handle(v.Handle()).Node()
	made, ok := node.(interface{ Spans() bool })
	return sharded && ok && made.Spans()
}

var errUnbound = errs.Invalid("it is sharded over processes, so the stream must be bound to this one's node")

func isBound(h ops.Handle) bool { return opcore.Handle(h).Origin().Bound }

// spanning lists the variables that span processes, sorted.
func (vs Variables) spanning() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(vs)), func(name string) bool { return !spansProcesses(vs[name]) })
}

// compareAcross starts a check that the processes capture the same step and variables.
func (vs Variables) compareAcross(d ops.Dispatcher, step int) (wait func(context.Context) error) {
	names := vs.spanning()
	if len(names) == 0 {
		return func(context.Context) error { return nil }
	}
	d = ops.On(d, host)
	claims := ops.AllGather(d, ops.Const(d, tensor.Vector([]int64{int64(step), digest(names)})), ops.Key(captureKey))
	return func(ctx context.Context) error {
		all, err := valuesOf[int64](ctx, claims)
		for i := 2; err == nil && i < len(all); i += 2 {
			if all[i] != all[0] {
				err = errs.Invalid("process 0 is at step %d, but process %d is at step %d", all[0], i/2, all[i])
			} else if all[i+1] != all[1] {
				err = errs.Invalid("processes 0 and %d name different ones", i/2)
			}
		}
		if err != nil {
			return fmt.Errorf("capturing variables that are sharded over processes: %w", err)
		}
		return nil
	}
}

// joinAcross starts to join what each process holds of v.
func joinAcross(d ops.Dispatcher, name string, v ops.Variable, here ops.Handle) (wait func(context.Context) (*tensor.Tensor, error)) {
	if !isBound(here) {
		return func(ctx context.Context) (*tensor.Tensor, error) { return nil, cmp.Or(here.Wait(ctx), errUnbound) }
	}
	d, key := ops.On(d, host), ops.Key(fmt.Sprintf("%s %.200q %x", captureKey, name, uint64(digest(name))))
	axis, _, _ := opsInside.Sharding(v)
	if axis == 0 {
		return ops.AllGather(d, here, key).Value
	}
	shapes, flat := ops.AllGather(d, ops.Reshape(d, ops.ShapeOf(d, here), 1, -1), key), ops.AllGather(d, ops.Reshape(d, here, -1), key)
	return func(ctx context.Context) (*tensor.Tensor, error) {
		all, err := valuesOf[int64](ctx, shapes)
		if err != nil {
			return nil, err
		}
		shape, err := here.Shape(ctx)
		if err != nil {
			return nil, err
		}
		bounds := []int{0}
		for theirs := range slices.Chunk(all, len(shape)) {
			if length := int(theirs[axis]); slices.EqualFunc(theirs, withLength(shape, axis, length), func(a int64, b int) bool { return a == int64(b) }) {
				bounds = append(bounds, bounds[len(bounds)-1]+length)
			} else {
				return nil, errs.Invalid("process %d holds the shape %v, which does not join with %v along axis %d", len(bounds)-1, theirs, shape, axis)
			}
		}
		parts, err := flat.Value(ctx)
		if err != nil {
			return nil, err
		}
		whole, err := tensor.Zeros(parts.DType(), withLength(shape, axis, bounds[len(bounds)-1])...)
		if err != nil {
			return nil, err
		}
		rest := memoryOf(parts)
		for i := range len(bounds) - 1 {
			rest = bandOf(whole.DType(), whole.Shape(), axis, bounds[i], bounds[i+1]).fill(memoryOf(whole), 0, rest)
		}
		return whole, nil
	}
}

func valuesOf[T tensor.Element](ctx context.Context, h ops.Handle) ([]T, error) {
	t, err := h.Value(ctx)
	if err != nil {
		return nil, err
	}
	return tensor.Values[T](t)
}
