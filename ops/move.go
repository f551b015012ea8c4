package ops

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/tensor"
)

// Devices carry out the ops of this file themselves. Their definitions are for
// shape inference, and for a Dispatcher that runs kernels on its own.

// Only streams issue these, so they are not registered.
var exportOp, fetchOp = implicit(opcore.Export, "CopyOut"), implicit(opcore.Fetch, "Value")

func implicit(kind opcore.Kind, name string) *Op {
	return &Op{
		def:    Def{Name: name, Inputs: 1, Outputs: 1, Shape: sameAsInput, Kernel: passInput},
		traits: opcore.Traits{Kind: kind, Builtin: true},
		cost:   free,
	}
}

var copyOp = special(opcore.Copy, free, Def{Name: "Copy", Inputs: 1, Shape: sameAsInput, Kernel: passInput})

// Copy returns x on the named device. A parallel device gives it to every
// replica. A parallel tensor can leave its device only if its components are
// equal. CPUs share memory, so between them no elements move.
func Copy(d Dispatcher, x Handle, device string) Handle {
	return dispatch(d, &Call{Op: copyOp, Inputs: []Handle{x}, Device: device})[0]
}

var afterOp = special(opcore.After, free, Def{Name: "After", Inputs: Variadic, Shape: sameAsInput, Kernel: passInput})

// After returns x once the others have succeeded, and fails if one of them
// does. It makes an op wait for one whose value it does not need, such as an
// [Assert]. The others may be on any device.
func After(d Dispatcher, x Handle, others ...Handle) Handle {
	return apply(d, afterOp, Attrs{}, append([]Handle{x}, others...)...)
}

var packOp = special(opcore.Pack, free, Def{Name: "Pack", Inputs: Variadic, Shape: packShape, Kernel: needsParallel})

// Pack returns the parallel tensor of these components, one for each member of
// the parallel device that d is placed on. They have one element type, and may
// differ in shape. For a member that is itself parallel, give a tensor on that
// member, or an ordinary one for all its replicas.
func Pack(d Dispatcher, components ...Handle) Handle {
	return apply(d, packOp, Attrs{}, components...)
}

func packShape(c *ShapeContext) error {
	out := c.inputs[0]
	out.Shape = c.copyShape(out.Shape)
	for _, in := range c.inputs[1:] {
		if out.UnknownRank || in.UnknownRank || len(in.Shape) != len(out.Shape) {
			out.Shape, out.UnknownRank = nil, true
		}
		for axis := range out.Shape {
			if out.Shape[axis] != in.Shape[axis] {
				out.Shape[axis] = tensor.Unknown
			}
		}
	}
	c.SetOutput(0, out)
	return anyType.require(c.inputs...)
}

var unpackOp = special(opcore.Unpack, free, Def{
	Name:   "Unpack",
	Inputs: 1,
	Attrs:  NewAttrs(opcore.CountAttr, 1),
	Shape: func(c *ShapeContext) error {
		if n := Attr[int](c.attrs, opcore.CountAttr); n != len(c.outputs) {
			return fmt.Errorf("a tensor cannot have %d components", n)
		}
		for i := range c.outputs {
			c.SetOutput(i, c.inputs[0])
		}
		return nil
	},
	Kernel: needsParallel,
})

// Unpack returns the n components of the parallel tensor x, each on its member
// of x's device, wherever d is placed. If n is not the number of members, the
// handles, of which there is at least one, carry an invalid argument. The caller
// gives n because a graph does not know the device until it is called.
func Unpack(d Dispatcher, x Handle, n int) []Handle {
	return Apply(d, unpackOp, NewAttrs(opcore.CountAttr, n), x)
}

func needsParallel(*KernelContext) error {
	return errs.Invalid("only a parallel device can run this op")
}

// A gradient may be left on any device: whoever asked for it brings it to the
// input's, and adds it up over the replicas that were given that input.
func init() {
	copyOp.differentiate(passUpstream)
	afterOp.differentiate(passUpstream)
	packOp.differentiate(func(d Dispatcher, b Backward) []Handle { return Unpack(d, b.Upstream[0], len(b.Inputs)) })
	unpackOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		components := slices.Clone(b.Upstream)
		for i, output := range b.Outputs {
			if components[i] == (Handle{}) {
				components[i] = ZerosLike(beside{d, output}, output)
			}
		}
		return Pack(beside{d, b.Inputs[0]}, components...)
	})

	afterOp.traits.VariesAsFirst = true
	packOp.traits.Varies = variesEverywhere
	unpackOp.traits.Varies = func(_ any, input opcore.Varies) opcore.Varies {
		if input == opcore.Nowhere {
			return input
		}
		return opcore.Everywhere // a member numbers its levels afresh
	}
}

func variesEverywhere(any, opcore.Varies) opcore.Varies { return opcore.Everywhere }

// beside runs ops on the device that holds a handle.
type beside struct {
	next   Dispatcher
	handle Handle
}

func (b beside) Dispatch(call Call) []Handle {
	call.Device = b.handle.Device()
	return b.next.Dispatch(call)
}
