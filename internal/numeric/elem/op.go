package elem

import (
	"cmp"
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
)

// Op is a reduction. The numbers cross processes, so they never change.
type Op uint8

// The reductions. Zero is none of them.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	Mean
	Any
	All
	BitAnd
	BitOr
	BitXor
)

var opNames = [...]string{
	Sum: "Sum", Prod: "Prod", Min: "Min", Max: "Max", Mean: "Mean",
	Any: "Any", All: "All", BitAnd: "BitAnd", BitOr: "BitOr", BitXor: "BitXor",
}

func (op Op) String() string {
	if op < Sum || op > BitXor {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return opNames[op]
}

// Check returns an invalid-argument error unless op is defined for t.
func (op Op) Check(t Type) error { return op.CheckAs(t, "") }

// CheckAs is Check for a Go type that travels as t, whose name, if any, the error gives.
func (op Op) CheckAs(t Type, name string) error {
	var ok bool
	var takes string
	switch op {
	case Sum, Prod, Min, Max:
		ok, takes = t.IsInteger() || t.IsFloat(), "numbers"
	case Mean:
		ok, takes = t.IsFloat(), "floating-point numbers"
	case Any, All:
		ok, takes = t == Bool, "bools"
	case BitAnd, BitOr, BitXor:
		ok, takes = t.IsInteger(), "integers"
	default:
		return errs.Invalid("%v is not a reduction", op)
	}
	if !ok {
		return errs.Invalid("%v takes %s, not %v", op, takes, cmp.Or(name, t.String()))
	}
	return nil
}
