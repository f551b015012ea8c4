package scheduler

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/spin"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file is what a handle sees of an op.
var _ dispatch.Result = (*issuedOp)(nil)

// formatWait bounds how long printing a handle waits for its value.
const formatWait = time.Second

// await reports whether t ended before ctx did.
func (t *issuedOp) await(ctx context.Context) bool {
	if t.done.Load() || spin.Until(ctx, t.done.Load) {
		return true
	}
	t.queue.mu.Lock()
	if t.done.Load() {
		t.queue.mu.Unlock()
		return true
	}
	if t.wake == nil {
		t.wake = make(chan struct{})
	}
	wake := t.wake
	t.queue.mu.Unlock()

	select {
	case <-wake:
		return true
	case <-ctx.Done():
	}
	if t.queue.ctx.Err() == nil {
		return t.done.Load()
	}
	// The stream has ended too, so t is about to, with an error that says more.
	<-wake
	return true
}

func (t *issuedOp) Wait(ctx context.Context) error {
	switch {
	case !t.await(ctx):
		return errs.FromContext(ctx)
	case t.failure != nil:
		return t.failure.deliver()
	}
	return nil
}

func (t *issuedOp) Holder(output int) dispatch.Device {
	if t.device == nil {
		return nil
	}
	return t.device.Holder(t.kind, output)
}

func (t *issuedOp) Output(output int) dispatch.Value {
	if output == 0 {
		return t.output
	}
	return (*t.more)[output-1]
}

func (t *issuedOp) Device(output int) string {
	if t.device == nil {
		return ""
	}
	return t.Holder(output).Name()
}

func (t *issuedOp) DType(ctx context.Context, output int) (tensor.DType, error) {
	if err := t.Wait(ctx); err != nil {
		return 0, err
	}
	return t.Holder(output).DType(t.Output(output))
}

func (t *issuedOp) Shape(ctx context.Context, output int) (tensor.Shape, error) {
	if err := t.Wait(ctx); err != nil {
		return nil, err
	}
	return t.Holder(output).Shape(t.Output(output))
}

func (t *issuedOp) Value(ctx context.Context, output int) (*tensor.Tensor, error) {
	if err := t.Wait(ctx); err != nil {
		return nil, err
	}
	v, err := t.readable(ctx, output)
	if err != nil {
		return nil, err
	}
	return t.Holder(output).Tensor(v)
}

func (t *issuedOp) Format(output int) string {
	ctx, cancel := context.WithTimeout(context.Background(), formatWait)
	defer cancel()
	switch {
	case !t.await(ctx):
		return fmt.Sprintf("<pending on %s>", t.Device(output))
	case t.failure != nil:
		return (&opcore.Failed{Err: t.failure.err}).Format(output)
	}
	v, err := t.readable(ctx, output)
	if err != nil {
		v = t.Output(output) // prints without its elements
	}
	return t.Holder(output).Format(v)
}

// readable returns an output of t, which has succeeded, with its elements on
// the host. The copy is the reader's own op, since t's stream may have ended.
func (t *issuedOp) readable(ctx context.Context, output int) (dispatch.Value, error) {
	holder, v := t.Holder(output), t.Output(output)
	if holder.Readable(v) {
		return v, nil
	}
	fetch := t.queue.scheduler.newQueue(ctx).export(ops.Handle(opcore.NewHandle(t, output)), holder, opcore.Fetch)
	if err := fetch.Wait(ctx); err != nil {
		return nil, err
	}
	return fetch.output, nil
}
