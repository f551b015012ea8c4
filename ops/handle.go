package ops

import (
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// A Handle stands for one output of an op, which may not have run yet. Handles
// are small and comparable. The zero Handle reads as an invalid argument.
//
// The methods that take a context wait for the op, and return its error if it
// failed. Their context bounds only the wait: the op goes on.
type Handle opcore.Handle

var (
	zeroHandle = &opcore.Failed{Err: errs.Invalid("the handle is the zero Handle, which no op returned")}
	nilContext = &opcore.Failed{Err: errs.Invalid("the context is nil")}
)

func (h Handle) node() (opcore.Node, int) {
	n, output := opcore.Handle(h).Node()
	if n == nil {
		return zeroHandle, 0
	}
	return n, output
}

func (h Handle) nodeUnder(ctx context.Context) (opcore.Node, int) {
	if ctx == nil {
		return nilContext, 0
	}
	return h.node()
}

// Wait returns when the op has ended.
func (h Handle) Wait(ctx context.Context) error {
	n, _ := h.nodeUnder(ctx)
	return n.Wait(ctx)
}

// Value returns the tensor, copying it from its device if need be. A parallel
// tensor has a value only if its components are equal; otherwise unpack it.
func (h Handle) Value(ctx context.Context) (*tensor.Tensor, error) {
	n, output := h.nodeUnder(ctx)
	return n.Value(ctx, output)
}

// DType returns the element type.
func (h Handle) DType(ctx context.Context) (tensor.DType, error) {
	n, output := h.nodeUnder(ctx)
	return n.DType(ctx, output)
}

// Shape returns the shape. An axis on which the components of a parallel
// tensor differ is tensor.Unknown, and components of different ranks are an
// invalid argument.
func (h Handle) Shape(ctx context.Context) (tensor.Shape, error) {
	n, output := h.nodeUnder(ctx)
	return n.Shape(ctx, output)
}

// Device returns the full name of the device that holds the tensor, without
// waiting. It is empty if the op was refused when it was issued.
func (h Handle) Device() string {
	n, output := h.node()
	return n.Device(output)
}

// String prints the value, and for a parallel tensor each replica's device
// beside its value. It waits up to a second for an op that has not ended.
func (h Handle) String() string {
	n, output := h.node()
	return n.Format(output)
}
