package ops

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/tensor"
)

// MatMulLike is a batched product, added up or repeated to the shape of a third input. It never
// holds the terms of that sum, and it reads 16-bit floats and int8 as they are.
var matMulLikeOp = builtin(func(c *ShapeContext) float64 {
	// A bound: the batch may have axes that only one of the three has.
	return matMulCost(c) * matrices(c.inputs[0]) * matrices(c.inputs[1])
}, Def{
	Name:   "troupe.MatMulLike",
	Inputs: 3,
	Attrs:  matMulAttrs[0],
	Shape: func(c *ShapeContext) error {
		a, b, like := c.inputs[0], c.inputs[1], c.inputs[2]
		if floatTypes.require(a) != nil && a.DType != tensor.Int8 || floatTypes.require(b) != nil && b.DType != tensor.Int8 ||
			sumsOf(a.DType) != sumsOf(b.DType) && a.DType != tensor.Int8 && b.DType != tensor.Int8 {
			return fmt.Errorf("%v x %v: needs floats or int8, and float64 goes with no other float", a, b)
		}
		if err := productShape(c, true); err != nil {
			return err
		}
		product := c.outputs[0]
		if !like.UnknownRank && len(like.Shape) < 2 {
			return fmt.Errorf("%v is not a matrix", like)
		}
		batch, m, n := matrixOf(product, false)
		batchLike, rows, columns := matrixOf(like, false)
		_, sameRows := sameLength(m, rows)
		_, sameColumns := sameLength(n, columns)
		if _, ok := c.broadcastShapes(batch, batchLike); !ok || !sameRows || !sameColumns {
			return fmt.Errorf("%v x %v cannot be added up to %v", a, b, like)
		}
		c.outputs[0] = Spec{DType: sumsOf(a.DType), Shape: like.Shape, UnknownRank: like.UnknownRank}
		if b.DType == tensor.Float64 {
			c.outputs[0].DType = b.DType
		}
		return nil
	},
	Kernel: matMulKernel,
})

func matrices(x Spec) float64 {
	batch, _, _ := matrixOf(x, false)
	return visits([]Spec{{Shape: batch}})
}

func init() {
	matMulLikeOp.traits.Half = neverHalf
	batchMatMulOp.chainEach(matMulLikeGradient)
	matMulLikeOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		if i == 2 {
			return Handle{}
		}
		return matMulLikeGradient(d, b, i)
	})
	matMulOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		if slices.ContainsFunc(b.Inputs, mayBeHalf) {
			return matMulLikeGradient(d, b, i)
		}
		attrs, x, y := gradientFactors(b, i)
		return apply(d, matMulOp, attrs, x, y) // which a device may have a kernel of its own for
	})
}

func matMulLikeGradient(d Dispatcher, b Backward, operand int) Handle {
	attrs, x, y := gradientFactors(b, operand)
	return apply(d, matMulLikeOp, attrs, x, y, b.Inputs[operand])
}

// gradientFactors returns G and Bᵀ for A, or Aᵀ and G for B. An operand that is stored
// transposed gets the transpose of that, which is again one product.
func gradientFactors(b Backward, operand int) (attrs Attrs, x, y Handle) {
	g, left, right := b.Upstream[0], b.Inputs[0], b.Inputs[1]
	leftTransposed, rightTransposed := Attr[bool](b.Attrs, "transpose_a"), Attr[bool](b.Attrs, "transpose_b")
	switch {
	case operand == 0 && leftTransposed:
		return transposing(rightTransposed, true), right, g
	case operand == 0:
		return transposing(false, !rightTransposed), g, right
	case rightTransposed:
		return transposing(true, leftTransposed), g, left
	}
	return transposing(!leftTransposed, false), left, g
}

func transposing(a, b bool) Attrs {
	var set MatMulOption
	if a {
		set |= TransposeA
	}
	if b {
		set |= TransposeB
	}
	return matMulAttrs[set]
}
