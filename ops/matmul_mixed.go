package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// This file holds the products whose weights are kept in fewer bits than their inputs.

var mixedMatMulOp = builtin(matMulCost, Def{
	Name:   "troupe.MixedMatMul",
	Inputs: 2,
	Attrs:  matMulAttrs[0],
	Shape: func(c *ShapeContext) error {
		x, w := c.inputs[0], c.inputs[1]
		if x.DType != sumsOf(w.DType) || floatTypes.require(w) != nil {
			return fmt.Errorf("%v x %v: needs float32 by float32, bfloat16 or float16, or else float64 by float64", x, w)
		}
		return productShape(c, true)
	},
	Kernel: matMulKernel,
})

// MixedMatMul is [BatchMatMul] of the float32s x by weights that may be bfloat16 or float16.
// The result is float32, and has the bits that casting the weights first would give. But they
// are read where they lie, so few rows take only as long as reading the weights does.
// Both may also be float64.
func MixedMatMul(d Dispatcher, x, weights Handle, opts ...MatMulOption) Handle {
	return applyMatMul(d, mixedMatMulOp, opts, x, weights)
}

var quantizedMatMulOp = builtin(matMulCost, Def{
	Name:   "troupe.QuantizedMatMul",
	Inputs: 3,
	Attrs:  matMulAttrs[0],
	Shape: func(c *ShapeContext) error {
		x, w, scales := c.inputs[0], c.inputs[1], c.inputs[2]
		switch {
		case x.DType != sumsOf(x.DType):
			return fmt.Errorf("needs float32 or float64 inputs, not %v", x)
		case w.DType != tensor.Int8 || !w.UnknownRank && len(w.Shape) != 2:
			return fmt.Errorf("the weights must be a matrix of int8, not %v", w)
		}
		_, _, n := matrixOf(w, Attr[bool](c.attrs, "transpose_b"))
		if want := (Spec{DType: x.DType, Shape: c.copyShape([]int{n})}); !scales.mayEqual(want) {
			return fmt.Errorf("%v x %v: the scales must be %v, one for each column of the result, not %v", x, w, want, scales)
		}
		return productShape(c, true)
	},
	Kernel: func(k *KernelContext) error {
		p := k.product()
		p.Scales = k.array(2)
		return loops.MatMul(p, k.result(), k.array(0), k.array(1))
	},
})

// QuantizedMatMul multiplies x by a matrix of int8 weights, and each column of the result by
// its scale. [Quantize] makes such weights. x may have leading axes, and is not rounded: it is
// float32 or float64, as are the scales, the sums and the result. Gradients flow to x and to the scales.
func QuantizedMatMul(d Dispatcher, x, weights, scales Handle, opts ...MatMulOption) Handle {
	return applyMatMul(d, quantizedMatMulOp, opts, x, weights, scales)
}

var quantizeOp = builtin(perElement(4), Def{
	Name:       "troupe.Quantize",
	Inputs:     1,
	Outputs:    2,
	Attrs:      NewAttrs("transpose_b", false),
	NoGradient: true,
	Shape: func(c *ShapeContext) error {
		w := c.inputs[0]
		if w.UnknownRank {
			w.Shape = c.unknownShape(2)
		} else if len(w.Shape) != 2 {
			return fmt.Errorf("needs a matrix, not %v", w)
		}
		_, _, n := matrixOf(w, Attr[bool](c.attrs, "transpose_b"))
		c.outputs[0] = Spec{DType: tensor.Int8, Shape: w.Shape}
		c.outputs[1] = Spec{DType: sumsOf(w.DType), Shape: c.copyShape([]int{n})}
		return floatTypes.require(w)
	},
	Kernel: func(k *KernelContext) error {
		return loops.Quantize(k.result(), loops.Of(k.out(1)), k.array(0), Attr[bool](k.Attrs(), "transpose_b"))
	},
})

// Quantize rounds a matrix of finite floats to 8 bits, for [QuantizedMatMul]. Give both the option
// [TransposeB], or neither. Each column of the product gets a scale, which is the largest magnitude
// among its weights over 127. The scales are float32, or float64 for a matrix of those.
func Quantize(d Dispatcher, matrix Handle, opts ...MatMulOption) (weights, scales Handle) {
	transposed := false
	for _, opt := range opts {
		if opt&^TransposeB != 0 {
			failed := fail(d, errs.Invalid("%s takes only the option TransposeB, not %d", quantizeOp.Name(), opt))
			return failed, failed
		}
		transposed = transposed || opt == TransposeB
	}
	both := Apply(d, quantizeOp, NewAttrs("transpose_b", transposed), matrix)
	return both[0], both[1]
}

// sumsOf returns the type in which products of ts are added up.
func sumsOf(t tensor.DType) tensor.DType {
	if t == tensor.Float64 {
		return t
	}
	return tensor.Float32
}

func init() {
	for _, op := range []*Op{mixedMatMulOp, quantizedMatMulOp, quantizeOp} {
		op.traits.Half = neverHalf
	}
	mixedMatMulOp.chainEach(matMulLikeGradient)
	quantizedMatMulOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		g, x, w, scales := b.Upstream[0], b.Inputs[0], b.Inputs[1], b.Inputs[2]
		switch i {
		case 0:
			b.Upstream = []Handle{Mul(d, g, scales)}
			return matMulLikeGradient(d, b, 0)
		case 2:
			return SumLike(d, Mul(d, g, apply(d, matMulLikeOp, b.Attrs, x, w, g)), scales)
		}
		return Handle{}
	})
}
