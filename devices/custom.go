package devices

import (
	"context"
	"reflect"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// Custom is a device that a user writes, and adds with Engine.AddDevice.
//
// The engine makes one call at a time, never on a goroutine that issues ops. An
// error or a panic fails one op. ctx ends when that op does. A method must not
// wait for another op on the same device, nor close the engine.
type Custom interface {
	// CopyIn returns a buffer that holds t.
	CopyIn(ctx context.Context, t *tensor.Tensor) (Buffer, error)
	// CopyOut returns what one of the device's buffers holds.
	CopyOut(ctx context.Context, b Buffer) (*tensor.Tensor, error)
	// Execute runs an op, and returns a buffer for each of call.Outputs. If the
	// error is errors.ErrUnsupported, the engine copies the inputs out, runs
	// the op on the CPU and copies the outputs in.
	Execute(ctx context.Context, call *Call) ([]Buffer, error)
	// Close is called once, after every other call, when the engine closes.
	Close() error
}

// A Buffer is a custom device's form of a tensor. What it holds never changes.
// A *tensor.Tensor is one.
//
// Nothing frees a buffer but the garbage collector. A device with memory of its
// own can release that with runtime.AddCleanup.
type Buffer interface {
	DType() tensor.DType
	Shape() tensor.Shape
}

// A Call is an op as a custom device sees it. It has passed its shape rule.
type Call struct {
	Op    *ops.Op
	Attrs ops.Attrs
	// Inputs are buffers of this device. In an op on a variable the first is
	// the variable's value, or nil if the op does not read it.
	Inputs []Buffer
	// Outputs describes what to return. Creating a variable returns nothing.
	Outputs []ops.Spec
	// Placed is false if the op came here only because its inputs are here.
	Placed bool
	// Replica is the device's index among the Replicas that the op spans.
	Replica, Replicas int

	unread *opaqueValue // describes a nil first input
}

// RunOnCPU runs the op's own kernel on the calling goroutine, given a tensor
// for each of the call's inputs. It is for a device that wraps the CPU.
func (c *Call) RunOnCPU(ctx context.Context, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	switch {
	case ctx == nil || c == nil || c.Op.Def().Kernel == nil:
		return nil, errs.Invalid("RunOnCPU needs a context, and the call that Execute was given")
	case len(inputs) != len(c.Inputs):
		return nil, errs.Invalid("%s has %d inputs, not %d", c.Op.Name(), len(c.Inputs), len(inputs))
	case opsInside.Traits(c.Op).Kind == opcore.CreateVariable:
		return nil, nil
	}
	runner := opsInside.NewRunner()
	runner.Begin(&ops.Call{Op: c.Op, Attrs: c.Attrs}, c.Replica, c.Replicas)
	for i, t := range inputs {
		switch {
		case i == 0 && c.unread != nil:
			runner.AddSpec(c.unread.spec.DType, c.unread.spec.Shape)
		case t.DType() == 0:
			return nil, errs.Invalid("input %d of %s is a nil tensor", i, c.Op.Name())
		default:
			runner.Add(t)
		}
	}
	if _, err := runner.Infer(); err != nil {
		return nil, err
	}
	return runner.Run(ctx)
}

// BufferOf waits for h, and returns its buffer on a custom device of the given
// type. A tensor that is anywhere else is an invalid argument.
func BufferOf(ctx context.Context, h ops.Handle, deviceType string) (Buffer, error) {
	if err := h.Wait(ctx); err != nil {
		return nil, err
	}
	node, output := opcore.Handle(h).Node()
	if result, ok := node.(dispatch.Result); ok && holderOf(h).custom != nil && holderOf(h).short.deviceType() == deviceType {
		if v, ok := result.Output(output).(*opaqueValue); ok {
			return v.buffer, nil
		}
	}
	return nil, errs.Invalid("the handle, which is on %s, has no buffer of a %q device", h.Device(), deviceType)
}

func (s *set) AddCustom(name string, c Custom) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	short := s.shorten(name)
	if err := short.check(); err != nil {
		return err
	}
	if err := s.checkCustom(short, c); err != nil {
		return err
	}
	return s.add(s.newDevice(short, c, nil))
}

// checkCustom returns why c cannot be added, or nil. The caller holds the lock.
func (s *set) checkCustom(name shortName, c Custom) error {
	switch {
	case isNil(c):
		return errs.Invalid("the device for %s is nil", name)
	case s.byName[name] != nil:
		return errs.New(errs.AlreadyExists, "there is already a device %s", name)
	case s.backends[name.deviceType()] != nil:
		return errs.New(errs.AlreadyExists, "the device type %s belongs to a backend", name.deviceType())
	}
	if i := slices.IndexFunc(s.all, func(d *device) bool { return sameDevice(c, d.custom) }); i >= 0 {
		return errs.New(errs.AlreadyExists, "the device for %s has already been added as %s", name, s.all[i].short)
	}
	return checkType(name.deviceType())
}

// sameDevice reports whether a and b point to the same state, so that two
// actors would call it at once, and the engine would close it twice.
func sameDevice(a, b Custom) bool {
	t := reflect.TypeOf(a)
	return t != nil && t.Kind() == reflect.Pointer && t.Elem().Size() > 0 && a == b
}

func isNil(v any) bool {
	r := reflect.ValueOf(v)
	return v == nil || r.Kind() == reflect.Pointer && r.IsNil()
}
