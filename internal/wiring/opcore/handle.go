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
	Wait(ctx context.Context) error
	Value(ctx context.Context, output int) (*tensor.Tensor, error)
	DType(ctx context.Context, output int) (tensor.DType, error)
	Shape(ctx context.Context, output int) (tensor.Shape, error)
	Device(output int) string
	Format(output int) string
}

// Failed is a Node that has only an error.
type Failed struct{ Err error }

func (f *Failed) Wait(context.Context) error                         { return f.Err }
func (f *Failed) Value(context.Context, int) (*tensor.Tensor, error) { return nil, f.Err }
func (f *Failed) DType(context.Context, int) (tensor.DType, error)   { return 0, f.Err }
func (f *Failed) Shape(context.Context, int) (tensor.Shape, error)   { return nil, f.Err }
func (f *Failed) Device(int) string                                  { return "" }
func (f *Failed) Format(int) string                                  { return fmt.Sprintf("<failed: %v>", f.Err) }
