package ops

import (
	"bytes"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops/internal/loops"
)

var assertOp = builtin(perElement(0.1), Def{
	Name:   "Assert",
	Inputs: 1,
	Attrs:  NewAttrs("text", ""),
	Shape:  sameShapeRule(boolTypes),
	Kernel: func(k *KernelContext) error {
		i := bytes.IndexByte(k.in(0).Bytes(), 0)
		if i < 0 {
			return passInput(k)
		}
		text := Attr[string](k.Attrs(), "text")
		if k.Input(0).Len() == 1 {
			return errs.Invalid("assertion failed: %q", text)
		}
		return errs.Invalid("assertion failed at position %d: %q", i, text)
	},
})

// Assert returns cond if all of its bools are true. Otherwise it fails with an
// invalid argument that quotes text.
func Assert(d Dispatcher, cond Handle, text string) Handle {
	return apply(d, assertOp, NewAttrs("text", text), cond)
}

var checkNumericsOp = builtin(perElement(1), Def{
	Name:   "CheckNumerics",
	Inputs: 1,
	Attrs:  NewAttrs("text", ""),
	Shape:  sameShapeRule(floatTypes),
	Kernel: func(k *KernelContext) error {
		if err := loops.CheckFinite(k.array(0)); err != nil {
			return errs.Invalid("%q: %w", Attr[string](k.Attrs(), "text"), err)
		}
		return passInput(k)
	},
})

// CheckNumerics returns the floats x if all are finite. Otherwise it fails with
// an invalid argument that quotes text and names the first NaN or infinity.
func CheckNumerics(d Dispatcher, x Handle, text string) Handle {
	return apply(d, checkNumericsOp, NewAttrs("text", text), x)
}

func init() {
	assertOp.traits.Check, checkNumericsOp.traits.Check = true, true
	noGradient(assertOp)
	checkNumericsOp.differentiate(passUpstream)
}
