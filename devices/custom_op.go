package devices

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file calls a custom device, and trusts nothing that it returns.

// copyIn returns a component as the leaf d holds it.
func (d *device) copyIn(ctx context.Context, v value) (value, error) {
	t, onHost := v.(*tensor.Tensor)
	if d.custom == nil || !onHost {
		return v, nil
	}
	b, err := d.custom.CopyIn(ctx, t)
	if err != nil {
		return nil, err
	}
	return checkBuffer(b, specOf(t), "CopyIn")
}

// copyOut returns a component on the leaf d as a tensor.
func (d *device) copyOut(ctx context.Context, v value) (*tensor.Tensor, error) {
	h, ok := v.(*opaqueValue)
	if !ok {
		return v.(*tensor.Tensor), nil
	}
	t, err := d.custom.CopyOut(ctx, h.buffer)
	if err == nil {
		_, err = checkBuffer(t, h.spec, "CopyOut")
	}
	return t, err
}

// checkBuffer checks a buffer that a device's method returned, and notes its type and
// shape, so that nobody has to ask the buffer outside the device's actor.
func checkBuffer(b Buffer, want ops.Spec, method string) (*opaqueValue, error) {
	if isNil(b) {
		return nil, errs.Invalid("the device's %s returned nil in place of %v", method, want)
	}
	got := ops.Spec{DType: b.DType(), Shape: slices.Clone(b.Shape())}
	if _, err := got.Shape.Elements(); err != nil || !want.Admits(got.DType, got.Shape) {
		return nil, errs.Invalid("the device's %s returned %v in place of %v", method, got, want)
	}
	return &opaqueValue{spec: got, buffer: b}, nil
}

// runOnCustom runs the op on a custom device.
func (m *opMessage) runOnCustom(d *device) error {
	j := m.job
	if _, err := m.infer(d, len(j.inputs), m.input); err != nil {
		return err
	}
	specs := d.runner.Specs()
	call := &Call{Op: j.call.Op, Attrs: j.call.Attrs, Outputs: d.runner.Specs(), Placed: j.placed}
	call.Replica, call.Replicas = m.rank()
	d.runner.End()
	if j.traits.Kind == opcore.CreateVariable {
		m.setOutput(0, &opaqueValue{spec: specs[0]})
		specs, call.Outputs = nil, nil
	}
	for i := range j.inputs {
		v, err := d.copyIn(&j.scope, m.input(i))
		if err != nil {
			return err
		}
		in := v.(*opaqueValue)
		if call.Inputs = append(call.Inputs, in.buffer); in.buffer == nil {
			call.unread = in
		}
	}

	buffers, err := d.custom.Execute(&j.scope, call)
	if errors.Is(err, errors.ErrUnsupported) {
		buffers, err = m.fallBack(d, call)
	}
	if err != nil {
		return err
	}
	if len(buffers) != len(specs) {
		return errs.Invalid("the device's Execute returned %d buffers, not %d", len(buffers), len(specs))
	}
	for i, b := range buffers {
		out, err := checkBuffer(b, specs[i], "Execute")
		if err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
		m.setOutput(i, out)
	}
	m.finish()
	return nil
}

// fallBack runs on the CPU an op that the custom device d lacks.
func (m *opMessage) fallBack(d *device, call *Call) ([]Buffer, error) {
	ctx := &m.job.scope
	switch m.job.traits.Kind { // these only pass a buffer on, which can stay where it is
	case opcore.ReadVariable:
		return call.Inputs, nil
	case opcore.AssignVariable:
		return call.Inputs[1:], nil
	}
	inputs := make([]*tensor.Tensor, len(m.job.inputs))
	for i := range inputs {
		if i == 0 && call.unread != nil {
			continue
		}
		var err error
		if inputs[i], err = d.copyOut(ctx, m.input(i)); err != nil {
			return nil, err
		}
	}
	outputs, err := call.RunOnCPU(ctx, inputs)
	if err != nil {
		return nil, err
	}
	buffers := make([]Buffer, len(outputs))
	for i, t := range outputs {
		v, err := d.copyIn(ctx, t)
		if err != nil {
			return nil, err
		}
		buffers[i] = v.(*opaqueValue).buffer
	}
	return buffers, nil
}
