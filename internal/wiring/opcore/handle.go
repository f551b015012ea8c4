package opcore

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/tensor"
)

// Handle is the inside of an ops.Handle: one output of a Node.
type Handle struct {
	node   Node
	output int
}

// NewHandle returns the handle of one of n's outputs.
func NewHandle(n Node, output int) Handle { return Handle{n, output} }

// Node returns the op behind h, which is nil for the zero Handle.
func (h Handle) Node() (n Node, output int) { return h.node, h.output }

// A Node is one dispatched op. Each Dispatcher has its own kind, which is a
// pointer so that handles compare.
type Node interface {
	// Wait returns the op's error once it has ended, or that of ctx.
	Wait(ctx context.Context) error
	// Value waits, and returns an output as one tensor.
	Value(ctx context.Context, output int) (*tensor.Tensor, error)
	// DType returns an output's element type, and may wait for it.
	DType(ctx context.Context, output int) (tensor.DType, error)
	// Shape returns an output's shape, and may wait for it.
	Shape(ctx context.Context, output int) (tensor.Shape, error)
	// Device names the device that holds an output, or is empty.
	Device(output int) string
	// Format prints an output.
	Format(output int) string
}

// Failed is a Node that has only an error.
type Failed struct{ Err error }

// Wait returns the error.
func (f *Failed) Wait(context.Context) error { return f.Err }

// Value returns the error.
func (f *Failed) Value(context.Context, int) (*tensor.Tensor, error) { return nil, f.Err }

// DType returns the error.
func (f *Failed) DType(context.Context, int) (tensor.DType, error) { return 0, f.Err }

// Shape returns the error.
func (f *Failed) Shape(context.Context, int) (tensor.Shape, error) { return nil, f.Err }

// Device is empty, since the op was never placed.
func (f *Failed) Device(int) string { return "" }

// Format prints the error.
func (f *Failed) Format(int) string { return fmt.Sprintf("<failed: %v>", f.Err) }
