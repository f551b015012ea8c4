package ops

import (
	"cmp"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// A Dispatcher receives every op that is issued. A stream runs them; another
// Dispatcher may wrap a stream to watch or rewrite them. The interface will gain
// no methods.
type Dispatcher interface {
	// Dispatch returns call.Outputs() handles, which carry any error. It must
	// copy call.Inputs if it needs them after it has returned.
	Dispatch(call Call) []Handle
}

// A Call is one use of an op.
type Call struct {
	Op     *Op
	Attrs  Attrs
	Inputs []Handle
	// Device names where the op runs. Empty leaves that to the Dispatcher.
	Device string
}

// Outputs returns how many handles the call gives, which is at least one.
func (c *Call) Outputs() int { return c.Op.outputs(c.Attrs) }

// Check fills in the call's default attributes, or returns the reason why it
// does not fit its op. A Dispatcher that reads attributes starts with this.
func (c *Call) Check() (err error) {
	if c.Attrs, err = c.Op.check(c.Attrs, len(c.Inputs)); err != nil {
		return err
	}
	for i, h := range c.Inputs {
		if node, _ := opcore.Handle(h).Node(); node == nil {
			return errs.Invalid("%s: input %d is the zero Handle, which no op returned", c.Op.def.Name, i)
		}
	}
	return nil
}

// Apply issues op, and returns a handle for each of its outputs.
func Apply(d Dispatcher, op *Op, attrs Attrs, inputs ...Handle) []Handle {
	return dispatch(d, &Call{Op: op, Attrs: attrs, Inputs: inputs})
}

// On returns a view of d that places on the named device each op that names none,
// so that one Go function places its ops alike on a stream, a tape and a graph.
// With an empty name, d places them.
func On(d Dispatcher, device string) Dispatcher { return placed{d, device} }

type placed struct {
	next   Dispatcher
	device string
}

func (p placed) Dispatch(call Call) []Handle {
	call.Device = cmp.Or(call.Device, p.device)
	return dispatch(p.next, &call)
}

// apply is Apply for an op with one output.
func apply(d Dispatcher, op *Op, attrs Attrs, inputs ...Handle) Handle {
	return Apply(d, op, attrs, inputs...)[0]
}

// Fail returns a handle that carries err, for a function that is built from ops
// and finds a mistake of its own. It goes through d, so that a stream can report
// the error if nobody reads the handle.
func Fail(d Dispatcher, err error) Handle {
	if err == nil {
		err = errs.Invalid("Fail was given no error")
	}
	return fail(d, err)
}

func fail(d Dispatcher, err error) Handle { return apply(d, &Op{refusal: err}, Attrs{}) }

func dispatch(d Dispatcher, call *Call) []Handle {
	want := call.Outputs()
	var err error
	if d == nil {
		err = errs.Invalid("the dispatcher is nil")
	} else if handles := d.Dispatch(*call); len(handles) == want {
		return handles
	} else {
		err = errs.Invalid("the dispatcher returned %d handles for %s, not %d", len(handles), call.Op.Name(), want)
	}
	failed := &opcore.Failed{Err: err}
	handles := make([]Handle, want)
	for i := range handles {
		handles[i] = Handle(opcore.NewHandle(failed, i))
	}
	return handles
}
