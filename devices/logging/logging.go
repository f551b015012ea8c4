package logging

import (
	"context"
	"log/slog"
	"time"

	"github.com/troupe-engine/troupe/devices"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// New returns a device that logs "copy in", "copy out" and "op" at the Info
// level, and "op failed" at Error. A nil logger means slog.Default. The device's
// buffers are *tensor.Tensor.
func New(logger *slog.Logger) devices.Custom {
	if logger == nil {
		logger = slog.Default()
	}
	return &device{logger}
}

type device struct{ logger *slog.Logger }

func (d *device) CopyIn(ctx context.Context, t *tensor.Tensor) (devices.Buffer, error) {
	d.logger.InfoContext(ctx, "copy in", "tensor", describe(t))
	return t, nil
}

func (d *device) CopyOut(ctx context.Context, b devices.Buffer) (*tensor.Tensor, error) {
	t := b.(*tensor.Tensor)
	d.logger.InfoContext(ctx, "copy out", "tensor", describe(t))
	return t, nil
}

func (d *device) Execute(ctx context.Context, call *devices.Call) ([]devices.Buffer, error) {
	inputs := make([]*tensor.Tensor, len(call.Inputs))
	for i, b := range call.Inputs {
		inputs[i], _ = b.(*tensor.Tensor) // a variable may have no value
	}
	start := time.Now()
	outputs, err := call.RunOnCPU(ctx, inputs)
	fields := []any{"name", call.Op.Name(), "attrs", call.Attrs.String(), "inputs", describeAll(inputs), "took", time.Since(start)}
	if err != nil {
		d.logger.ErrorContext(ctx, "op failed", append(fields, "error", err)...)
		return nil, err
	}
	d.logger.InfoContext(ctx, "op", append(fields, "outputs", describeAll(outputs))...)

	buffers := make([]devices.Buffer, len(outputs))
	for i, t := range outputs {
		buffers[i] = t
	}
	return buffers, nil
}

func (d *device) Close() error { return nil }

func describe(t *tensor.Tensor) string {
	if t == nil {
		return "variable"
	}
	return ops.SpecOf(t).String()
}

func describeAll(tensors []*tensor.Tensor) []string {
	texts := make([]string, len(tensors))
	for i, t := range tensors {
		texts[i] = describe(t)
	}
	return texts
}
