package sharing

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// AlongAttr is the attribute of a Witness that holds an opcore.Varies.
const AlongAttr = "along"

// The marks. No device runs one, and so they are not registered. Each has the
// type and shape of its first input, and takes only that input's elements.
var (
	// Witness(x, others...) records what WatchShared told a tape: x varies only
	// where one of the others does, or along the levels in AlongAttr.
	Witness = mark(ops.Def{Name: "tape.Witness", Inputs: ops.Variadic, Attrs: ops.NewAttrs(AlongAttr, 0), NoGradient: true})
	// Divide(ones, witness) stands for DivideByCopies.
	Divide = mark(ops.Def{Name: "tape.DivideByCopies", Inputs: 2, NoGradient: true})
	// Sum(gradient, witness, source) stands for SumOverCopies.
	Sum = mark(ops.Def{Name: "tape.SumOverCopies", Inputs: 3})
)

func init() {
	must(ops.RegisterGradient(Sum, func(d ops.Dispatcher, b ops.Backward) []ops.Handle {
		return []ops.Handle{ops.Apply(d, Sum, ops.Attrs{}, b.Upstream[0], b.Inputs[1], b.Inputs[2])[0], {}, {}}
	}))
}

func mark(def ops.Def) *ops.Op {
	def.Shape = func(c *ops.ShapeContext) error {
		spec := c.Input(0)
		spec.Value = nil
		c.SetOutput(0, spec)
		return nil
	}
	def.Kernel = func(*ops.KernelContext) error {
		return errs.Invalid("%s has no kernel: call the function that it is a node of", def.Name)
	}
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
func IsMark(op *ops.Op) bool { return op == Witness || op == Divide || op == Sum }

// Lookup is ops.Lookup, and also finds the marks.
func Lookup(name string) (*ops.Op, error) {
	for _, op := range []*ops.Op{Witness, Divide, Sum} {
		if op.Name() == name {
			return op, nil
		}
	}
	return ops.Lookup(name)
}

// IsTraced reports whether h is a graph's, so that only a call can tell what it
// varies along.
func IsTraced(h ops.Handle) bool {
	n, _ := opcore.Handle(h).Node()
	_, ok := n.(interface{ Traced() })
	return ok
}
