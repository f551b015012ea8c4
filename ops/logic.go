package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// comparisonDef defines an op that gives bools from two inputs of one type,
// which broadcast. f takes input first on its left.
func comparisonDef(name string, class typeClass, f *kernels.Function, first int) Def {
	return Def{
		Name:   name,
		Inputs: 2,
		Shape: func(c *ShapeContext) error {
			if err := class.require(c.inputs...); err != nil {
				return err
			}
			return c.broadcastInputs(tensor.Bool)
		},
		Kernel: func(k *KernelContext) error {
			loops.Map(k.cores, f, k.result(), k.array(first), k.array(1-first))
			return nil
		},
	}
}

var equalOp = elementwise(perMove(1), comparisonDef("Equal", anyType, kernels.Equal, 0))

// Equal returns a == b, as bools. A NaN equals nothing, and -0 equals 0.
func Equal(d Dispatcher, a, b Handle) Handle { return apply(d, equalOp, Attrs{}, a, b) }

var notEqualOp = elementwise(perMove(1), comparisonDef("NotEqual", anyType, kernels.NotEqual, 0))

// NotEqual returns a != b, as bools.
func NotEqual(d Dispatcher, a, b Handle) Handle { return apply(d, notEqualOp, Attrs{}, a, b) }

var lessOp = elementwise(perMove(1), comparisonDef("Less", numberTypes, kernels.Less, 0))

// Less returns a < b, as bools.
func Less(d Dispatcher, a, b Handle) Handle { return apply(d, lessOp, Attrs{}, a, b) }

var lessEqualOp = elementwise(perMove(1), comparisonDef("LessEqual", numberTypes, kernels.LessEqual, 0))

// LessEqual returns a <= b, as bools.
func LessEqual(d Dispatcher, a, b Handle) Handle { return apply(d, lessEqualOp, Attrs{}, a, b) }

var greaterOp = elementwise(perMove(1), comparisonDef("Greater", numberTypes, kernels.Less, 1))

// Greater returns a > b, as bools.
func Greater(d Dispatcher, a, b Handle) Handle { return apply(d, greaterOp, Attrs{}, a, b) }

var greaterEqualOp = elementwise(perMove(1), comparisonDef("GreaterEqual", numberTypes, kernels.LessEqual, 1))

// GreaterEqual returns a >= b, as bools.
func GreaterEqual(d Dispatcher, a, b Handle) Handle { return apply(d, greaterEqualOp, Attrs{}, a, b) }

var andOp = elementwise(perMove(1), binaryDef("And", boolTypes, kernels.Minimum))

// And returns a && b. For exclusive or, use [NotEqual].
func And(d Dispatcher, a, b Handle) Handle { return apply(d, andOp, Attrs{}, a, b) }

var orOp = elementwise(perMove(1), binaryDef("Or", boolTypes, kernels.Maximum))

// Or returns a || b.
func Or(d Dispatcher, a, b Handle) Handle { return apply(d, orOp, Attrs{}, a, b) }

var notOp = elementwise(perMove(1), unaryDef("Not", boolTypes, kernels.Not))

// Not returns !x.
func Not(d Dispatcher, x Handle) Handle { return apply(d, notOp, Attrs{}, x) }

var selectOp = elementwise(perMove(2), Def{
	Name:   "Select",
	Inputs: 3,
	Shape: func(c *ShapeContext) error {
		if err := boolTypes.require(c.inputs[0]); err != nil {
			return fmt.Errorf("the condition %w", err)
		}
		if err := anyType.require(c.inputs[1:]...); err != nil {
			return err
		}
		return c.broadcastInputs(c.inputs[1].DType)
	},
	Kernel: func(k *KernelContext) error {
		loops.Select(k.cores, k.result(), k.array(0), k.array(1), k.array(2))
		return nil
	},
})

// Select returns a where cond is true and b elsewhere. All three broadcast.
func Select(d Dispatcher, cond, a, b Handle) Handle { return apply(d, selectOp, Attrs{}, cond, a, b) }

// where returns the floats x where cond is true, and 0 elsewhere.
func where(d Dispatcher, cond, x Handle) Handle { return Select(d, cond, x, number(d, 0, x)) }

func init() {
	noGradient(equalOp, notEqualOp, lessOp, lessEqualOp, greaterOp, greaterEqualOp, andOp, orOp, notOp)
	selectOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		cond := b.Inputs[0]
		switch i {
		case 0:
			return Handle{}
		case 2:
			cond = Not(d, cond)
		}
		return SumLike(d, where(d, cond, b.Upstream[0]), b.Inputs[i])
	})
}
