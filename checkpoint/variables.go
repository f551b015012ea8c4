package checkpoint

import (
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
func (vs Variables) Capture(ctx context.Context, d ops.Dispatcher, step int) (*Checkpoint, error) {
	c := &Checkpoint{Step: step, Tensors: map[string]*tensor.Tensor{}, Metadata: map[string]string{}}
	values := map[string]ops.Handle{}
	err := vs.each(ctx, "capturing", func(name string, v ops.Variable) error {
		values[name] = v.Read(d)
		if axis, _, sharded := opsInside.Sharding(v); sharded {
			values[name] = ops.Join(d, values[name], axis)
		}
		return nil
	}, func(name string, v ops.Variable) (err error) {
		if c.Tensors[name], err = values[name].Value(ctx); err != nil {
			return err
		}
		return admits(ctx, v, c.Tensors[name])
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Restore assigns each variable the tensor of its name, whatever number of
// replicas it was saved from, and waits for that. c may hold other tensors too.
// If a tensor is missing or has the wrong type or shape, no variable changes.
// Whatever else fails or is cancelled, those of one device change all or none.
func (vs Variables) Restore(ctx context.Context, d ops.Dispatcher, c *Checkpoint) error {
	if c == nil {
		return errs.Invalid("the checkpoint is nil")
	}
	var devices []string
	byDevice, lastName := map[string][]string{}, map[ops.Handle]string{} // a variable may have two names
	err := vs.each(ctx, "restoring", func(name string, v ops.Variable) error {
		t, ok := c.Tensors[name]
		if lastName[v.Handle()] = name; !ok {
			return errs.New(errs.NotFound, "the checkpoint has no tensor of that name")
		}
		return admits(ctx, v, t)
	}, func(name string, v ops.Variable) error {
		if device := v.Handle().Device(); lastName[v.Handle()] == name {
			if byDevice[device] == nil {
				devices = append(devices, device)
			}
			byDevice[device] = append(byDevice[device], name)
		}
		return nil
	})
	for i := 0; err == nil && i < len(devices); i++ {
		err = vs.assign(ctx, d, c, byDevice[devices[i]])
	}
	return err
}

// assign restores, all or none, some variables that are on one device.
func (vs Variables) assign(ctx context.Context, d ops.Dispatcher, c *Checkpoint, names []string) error {
	variables, values := make([]ops.Variable, len(names)), make([]ops.Handle, len(names))
	device := vs[names[0]].Handle().Device()
	for i, name := range names {
		variables[i], values[i] = vs[name], ops.Const(d, c.Tensors[name])
		if axis, _, sharded := opsInside.Sharding(vs[name]); sharded {
			values[i] = ops.Split(ops.On(d, device), values[i], axis)
		}
	}
	err := ops.AssignAll(d, variables, values).Wait(ctx)
	var one *opcore.VariableError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &one):
		return fmt.Errorf("restoring variable %q: %w", names[one.Index], one.Err)
	}
	return fmt.Errorf("restoring the variables on %s: %w", device, err)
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

// admits checks t against the type and shape of the whole variable.
func admits(ctx context.Context, v ops.Variable, t *tensor.Tensor) (err error) {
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
	if !whole.Admits(t.DType(), t.Shape()) {
		return errs.Invalid("it holds %v, but the tensor is %v", whole, ops.Spec{DType: t.DType(), Shape: t.Shape()})
	}
	return nil
}
