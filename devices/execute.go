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
	return hold(b, specOf(t), "CopyIn")
}

// copyOut returns a component on the leaf d as a tensor.
func (d *device) copyOut(ctx context.Context, v value) (*tensor.Tensor, error) {
	h, ok := v.(*held)
	if !ok {
		return v.(*tensor.Tensor), nil
	}
	t, err := d.custom.CopyOut(ctx, h.buffer)
	if err == nil {
		_, err = hold(t, h.spec, "CopyOut")
	}
	return t, err
}

// hold checks a buffer that a device's method returned, and notes its type and
// shape, so that nobody has to ask the buffer outside the device's actor.
func hold(b Buffer, want ops.Spec, method string) (*held, error) {
	if isNil(b) {
		return nil, errs.Invalid("the device's %s returned nil in place of %v", method, want)
	}
	got := ops.Spec{DType: b.DType(), Shape: slices.Clone(b.Shape())}
	if _, err := got.Shape.Elements(); err != nil || !want.Admits(got.DType, got.Shape) {
		return nil, errs.Invalid("the device's %s returned %v in place of %v", method, got, want)
	}
	return &held{spec: got, buffer: b}, nil
}

// execute runs the op on a custom device.
func (p *part) execute(d *device) error {
	j := p.job
	if _, err := p.infer(d, len(j.inputs), p.input); err != nil {
		return err
	}
	specs := d.runner.Specs()
	call := &Call{Op: j.call.Op, Attrs: j.call.Attrs, Outputs: d.runner.Specs(), Placed: j.placed}
	call.Replica, call.Replicas = p.rank()
	d.runner.End()
	if j.traits.Kind == opcore.CreateVariable {
		p.setOutput(0, &held{spec: specs[0]})
		specs, call.Outputs = nil, nil
	}
	for i := range j.inputs {
		v, err := d.copyIn(&j.scope, p.input(i))
		if err != nil {
			return err
		}
		in := v.(*held)
		if call.Inputs = append(call.Inputs, in.buffer); in.buffer == nil {
			call.unread = in
		}
	}

	buffers, err := d.custom.Execute(&j.scope, call)
	if errors.Is(err, errors.ErrUnsupported) {
		buffers, err = p.fallBack(d, call)
	}
	if err != nil {
		return err
	}
	if len(buffers) != len(specs) {
		return errs.Invalid("the device's Execute returned %d buffers, not %d", len(buffers), len(specs))
	}
	for i, b := range buffers {
		out, err := hold(b, specs[i], "Execute")
		if err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
		p.setOutput(i, out)
	}
	p.finish()
	return nil
}

// fallBack runs on the CPU an op that the custom device d lacks.
func (p *part) fallBack(d *device, call *Call) ([]Buffer, error) {
	ctx := &p.job.scope
	switch p.job.traits.Kind { // these only pass a buffer on, which can stay where it is
	case opcore.ReadVariable:
		return call.Inputs, nil
	case opcore.AssignVariable:
		return call.Inputs[1:], nil
	}
	inputs := make([]*tensor.Tensor, len(p.job.inputs))
	for i := range inputs {
		if i == 0 && call.unread != nil {
			continue
		}
		var err error
		if inputs[i], err = d.copyOut(ctx, p.input(i)); err != nil {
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
		buffers[i] = v.(*held).buffer
	}
	return buffers, nil
}
