package conformance

import (
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
)

// compiling runs each op as a function of its own, which has been saved and
// loaded. So every op's inference, text form and place in a program are tried.
type compiling struct {
	t     *testing.T
	next  ops.Dispatcher
	moves int
}

func (c *compiling) Dispatch(call ops.Call) []ops.Handle {
	// Most calls only bring the suite's tensors in and out. Some of those will do.
	if slices.Contains([]string{"Const", "Copy", "Pack", "Unpack"}, call.Op.Name()) {
		if c.moves++; c.moves%31 != 0 {
			return c.next.Dispatch(call)
		}
	}
	params := make([]ops.Spec, len(call.Inputs))
	for i, h := range call.Inputs {
		shape, err := h.Shape(c.t.Context())
		params[i] = ops.Spec{Shape: shape, UnknownRank: err != nil}
		if params[i].DType, err = h.DType(c.t.Context()); err != nil {
			return c.next.Dispatch(call)
		}
	}
	f, err := graph.Trace("op", params, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		return d.Dispatch(ops.Call{Op: call.Op, Attrs: call.Attrs, Inputs: args, Device: call.Device})
	})
	if err != nil { // the suite tells whether the op should have been refused
		return slices.Repeat([]ops.Handle{ops.Fail(c.next, err)}, call.Outputs())
	}
	text, err := f.MarshalText()
	if err == nil {
		f, err = graph.ParseFunction(text)
	}
	if err != nil {
		c.t.Error(err)
	}
	return f.Call(c.next, call.Inputs...)
}

func TestCompiledFunctions(t *testing.T) {
	testenv.Slow(t)
	e := newEngine(t)
	runLocally(t, &compiling{t: t, next: e.Stream(t.Context())}, parallel(t, e, cpu0, cpu1))
}
