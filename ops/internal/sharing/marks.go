package sharing

import (
	"fmt"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

// AlongAttr is the attribute of a Witness that holds an opcore.Varies.
const AlongAttr = "along"

// MeetsAttr is the attribute of a PassMark that says that another process may have
// rounds in the pass, even if this one has none.
const MeetsAttr = "meets"

// NamesAttr is the attribute of a PassMark that has a Source.Name for each source
// among its inputs, with commas between.
const NamesAttr = "names"

// opsInside is the side of package ops that only this module sees.
var opsInside = ops.Internal(seal.Key{})

// The marks. No device runs one, and so they are not registered. Each has the
// type and shape of its first input, and takes only that input's elements.
var (
	// Witness(x, others...) records what WatchShared told a tape: x varies only
	// where one of the others does, or along the levels in AlongAttr.
	Witness = mark(ops.Def{Name: "tape.Witness", Inputs: ops.Variadic, Attrs: ops.NewAttrs(AlongAttr, 0), NoGradient: true})
	// Divide(ones, witness) stands for DivideByCopies.
	Divide = mark(ops.Def{Name: "tape.DivideByCopies", Inputs: 2, NoGradient: true})
	// Sum(gradient, witness, source, pass) stands for SumOverCopies. The call settles the
	// source's name in its key. A Sum in a rule has no pass, and one in a graph that was
	// saved before there were keys has neither.
	Sum = mark(ops.Def{Name: "tape.SumOverCopies", Inputs: ops.Variadic, Attrs: ops.NewAttrs(opcore.KeyAttr, ""), Shape: func(c *ops.ShapeContext) error {
		if n := c.NumInputs(); n != 3 && n != 4 {
			return fmt.Errorf("it takes 3 or 4 inputs, not %d", n)
		}
		return likeFirstInput(c)
	}})
	// PassMark(zero, witness, source, ...) follows the rules of a backward pass, and comes
	// before its sums. It stands for Pass.Compare. The pairs tell of the sources
	// that have no gradient here, and so no Sum.
	PassMark = mark(ops.Def{Name: opcore.ReservedPrefix + "Pass", Inputs: ops.Variadic, Attrs: ops.NewAttrs(opcore.KeyAttr, "", MeetsAttr, false, NamesAttr, ""), NoGradient: true, Shape: func(c *ops.ShapeContext) error {
		if n := c.NumInputs(); n > 1 && n != 1+2*(1+strings.Count(ops.Attr[string](c.Attrs(), NamesAttr), ",")) {
			return fmt.Errorf("%d inputs do not fit its names", n)
		}
		return likeFirstInput(c)
	}})
)

func init() {
	must(ops.RegisterGradient(Sum, func(d ops.Dispatcher, b ops.Backward) []ops.Handle {
		gradients := make([]ops.Handle, len(b.Inputs))
		if b.Wanted[0] {
			gradients[0] = ops.Apply(d, Sum, ops.Attrs{}, b.Upstream[0], b.Inputs[1], b.Inputs[2])[0]
		}
		return gradients
	}))
}

func likeFirstInput(c *ops.ShapeContext) error {
	spec := c.Input(0)
	spec.Value = nil
	c.SetOutput(0, spec)
	return nil
}

func mark(def ops.Def) *ops.Op {
	if def.Shape == nil {
		def.Shape = likeFirstInput
	}
	def.Kernel = func(*ops.KernelContext) error {
		return errs.Invalid("%s has no kernel: call the function that it is a node of", def.Name)
	}
	return unregistered(def)
}

func unregistered(def ops.Def) *ops.Op {
	op, err := ops.NewOp(def)
	must(err)
	return op
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// IsMark reports whether op is one of the marks.
func IsMark(op *ops.Op) bool { return op == Witness || op == Divide || op == Sum || op == PassMark }

// Lookup is ops.Lookup, and also finds the marks.
func Lookup(name string) (*ops.Op, error) {
	for _, op := range []*ops.Op{Witness, Divide, Sum} {
		if op.Name() == name {
			return op, nil
		}
	}
	op, err := ops.Lookup(name)
	if err != nil && name == PassMark.Name() { // a program may have had the name first
		return PassMark, nil
	}
	return op, err
}

// IsTraced reports whether h is a graph's, so that only a call can tell what it
// varies along.
func IsTraced(h ops.Handle) bool {
	n, _ := opcore.Handle(h).Node()
	_, ok := n.(interface{ Traced() })
	return ok
}
