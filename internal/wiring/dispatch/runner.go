package dispatch

import (
	"context"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Runner takes an op through its shape rule and kernel, reusing its memory
// from one op to the next. The calls come in the order declared.
type Runner interface {
	// Use has built-in kernels take their outputs from a, or from the heap if
	// it is nil, until it is called again.
	Use(a dense.Allocator)
	// Limit counts the outputs that come from the heap against b.
	Limit(b *dense.Budget)
	// Share lets built-in kernels use the spare cores of p, until it is called again.
	Share(p *cores.Pool)
	// Begin starts on a call that has been checked.
	Begin(call *ops.Call, replica, replicas int)
	// Add appends an input.
	Add(t *tensor.Tensor)
	// AddSpec appends an input whose elements are elsewhere. Run cannot follow.
	AddSpec(t tensor.DType, shape tensor.Shape)
	// Infer runs the shape rule, and reports whether the kernel is built in
	// and quick enough to run on a sender.
	Infer() (short bool, err error)
	// Specs returns a copy of what Infer found.
	Specs() []ops.Spec
	// OutputBytes adds up the outputs whose shapes Infer knows.
	OutputBytes() int64
	// Run runs the kernel. The slice is the Runner's, until End.
	Run(ctx context.Context) ([]*tensor.Tensor, error)
	// Round takes the place of Run for a Collective among several replicas.
	Round() (groups.Request, opcore.Assemble, error)
	// End lets go of the op's tensors.
	End()
}
