package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// opsInside is the side of package ops that only this module sees.
var opsInside = ops.Internal(seal.Key{})

// Variables names the variables that make up a program's state, such as its
// weights and those of its optimiser.
type Variables map[string]ops.Variable

// Capture returns the variables' values, as they are after the ops issued to d
// so far. Later updates do not change them, so they can be saved meanwhile.
//
// A mirrored variable gives one tensor, which on a CPU is not a copy, and is an
// invalid argument if its replicas differ. A sharded one is joined into a copy.
//
// If a variable is sharded over processes, Capture is a collective: each process calls it
// with a stream that is bound to its node, and gets the whole. For variables that are
// too large for that, see [Variables.CaptureShards].
func (vs Variables) Capture(ctx context.Context, d ops.Dispatcher, step int) (*Checkpoint, error) {
	c := &Checkpoint{Step: step, Tensors: map[string]*tensor.Tensor{}, Metadata: map[string]string{}}
	values := map[string]func(context.Context) (*tensor.Tensor, error){}
	// Every round is issued before any wait, so that a failure here fails it everywhere.
	checkAgreed := vs.compareAcross(d, step)
	for _, name := range slices.Sorted(maps.Keys(vs)) {
		here := readHere(d, vs[name])
		if values[name] = here.Value; spansProcesses(vs[name]) {
			values[name] = joinAcross(d, name, vs[name], here)
		}
	}
	if err := cmp.Or(checkContext(ctx), checkAgreed(ctx)); err != nil {
		return nil, err
	}
	err := vs.each(ctx, "capturing", func(name string, v ops.Variable) error {
		t, err := values[name](ctx)
		if err != nil {
			return err
		}
		delete(values, name)
		c.Tensors[name] = t
		return admits(ctx, v, t.DType(), t.Shape())
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// readHere gives all that this process holds of v.
func readHere(d ops.Dispatcher, v ops.Variable) ops.Handle {
	if axis, _, sharded := opsInside.Sharding(v); sharded && opcore.IsParallel(v.Handle().Device()) {
		return ops.Join(d, v.Read(d), axis)
	}
	return v.Read(d)
}

// Restore assigns each variable the tensor of its name, whatever number of
// replicas it was saved from, and waits for that. c may hold other tensors too.
// If a tensor is missing or has the wrong type or shape, no variable changes.
// Whatever else fails or is cancelled, those of one device change all or none.
func (vs Variables) Restore(ctx context.Context, d ops.Dispatcher, c *Checkpoint) error {
	if c == nil {
		return errs.Invalid("the checkpoint is nil")
	}
	all, err := vs.prepare(ctx, func(name string) (tensor.DType, tensor.Shape, error) {
		t, ok := c.Tensors[name]
		if !ok {
			return 0, nil, errs.New(errs.NotFound, "the checkpoint has no tensor of that name")
		}
		return t.DType(), t.Shape(), nil
	}, func(name string, v ops.Variable) (ops.Handle, error) {
		whole := ops.Const(d, c.Tensors[name])
		if axis, _, sharded := opsInside.Sharding(v); sharded {
			return ops.Split(ops.On(d, v.Handle().Device()), whole, axis), nil
		}
		return whole, nil
	})
	if err != nil {
		return err
	}
	return commit(ctx, d, all)
}

// An assignment restores, all or none, the variables that are on one device.
type assignment struct {
	names     []string
	variables []ops.Variable
	values    []ops.Handle
}

// prepare checks every variable against its tensor, and only then asks for the values.
func (vs Variables) prepare(ctx context.Context,
	describe func(name string) (tensor.DType, tensor.Shape, error), value func(string, ops.Variable) (ops.Handle, error),
) (all []*assignment, err error) {
	byDevice, lastName := map[string]*assignment{}, map[ops.Handle]string{} // a variable may have two names
	err = vs.each(ctx, "restoring", func(name string, v ops.Variable) error {
		lastName[v.Handle()] = name
		t, shape, err := describe(name)
		if err != nil {
			return err
		}
		return admits(ctx, v, t, shape)
	}, func(name string, v ops.Variable) error {
		if lastName[v.Handle()] != name {
			return nil
		}
		a := byDevice[v.Handle().Device()]
		if a == nil {
			a = new(assignment)
			all, byDevice[v.Handle().Device()] = append(all, a), a
		}
		x, err := value(name, v)
		a.names, a.variables, a.values = append(a.names, name), append(a.variables, v), append(a.values, x)
		return err
	})
	return all, err
}

func commit(ctx context.Context, d ops.Dispatcher, all []*assignment) error {
	for _, a := range all {
		var one *opcore.VariableError
		if err := ops.AssignAll(d, a.variables, a.values).Wait(ctx); errors.As(err, &one) {
			return fmt.Errorf("restoring variable %q: %w", a.names[one.Index], one.Err)
		} else if err != nil {
			return fmt.Errorf("restoring the variables on %s: %w", a.variables[0].Handle().Device(), err)
		}
	}
	return nil
}

// each makes one pass after another over the variables, until the first error.
func (vs Variables) each(ctx context.Context, doing string, passes ...func(string, ops.Variable) error) error {
	if err := checkContext(ctx); err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(vs))
	for _, pass := range passes {
		for _, name := range names {
			if err := pass(name, vs[name]); err != nil {
				return fmt.Errorf("%s variable %q: %w", doing, name, err)
			}
		}
	}
	return nil
}

// admits checks a tensor's type and shape against those of the whole variable.
func admits(ctx context.Context, v ops.Variable, t tensor.DType, shape tensor.Shape) (err error) {
	var whole ops.Spec
	if whole.DType, err = v.Handle().DType(ctx); err != nil {
		return err
	}
	if whole.Shape, err = v.Handle().Shape(ctx); err != nil {
		return err
	}
	if axis, length, sharded := opsInside.Sharding(v); sharded {
		whole.Shape[axis] = length
	}
	if !whole.Admits(t, shape) {
		return errs.Invalid("it holds %v, but the tensor is %v", whole, ops.Spec{DType: t, Shape: shape})
	}
	return nil
}
