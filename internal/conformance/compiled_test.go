package conformance

import (
	"testing"

	"github.com/troupe-engine/troupe/internal/opapi"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
)

// compiling runs each op as a function of its own, which has been saved and
// loaded. So every op's inference, text form and place in a program are tried.
type compiling struct {
	t    *testing.T
	next ops.Dispatcher
}

func (c compiling) Dispatch(call ops.Call) []ops.Handle {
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
		failed := make([]ops.Handle, call.Outputs())
		for i := range failed {
			failed[i] = ops.Handle(opapi.NewHandle(&opapi.Failed{Err: err}, i))
		}
		return failed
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
	e := newEngine(t)
	Run(t, compiling{t, e.Stream(t.Context())}, parallel(t, e, cpu0, cpu1))
}
