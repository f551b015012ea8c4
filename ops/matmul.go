package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// A MatMulOption changes how [MatMul] and the other products read an operand.
type MatMulOption uint64

// TransposeA and TransposeB swap the last two axes of an operand, at no cost.
const (
	TransposeA MatMulOption = 1 << iota
	TransposeB
)

// matMulAttrs holds the attributes for each set of options, built once.
var matMulAttrs = func() (all [TransposeA | TransposeB + 1]Attrs) {
	for set := range MatMulOption(len(all)) {
		all[set] = NewAttrs("transpose_a", set&TransposeA != 0, "transpose_b", set&TransposeB != 0)
	}
	return all
}()

// The batched form is an op of its own so that MatMul's result is known to be a
// matrix, even where the ranks of its operands are not.
var (
	matMulOp      = builtin(matMulCost, matMulDef("MatMul", false))
	batchMatMulOp = builtin(matMulCost, matMulDef("BatchMatMul", true))
)

// MatMul returns the product of the matrices a and b. A row of the result has the same bits
// whatever other rows a has, and however many cores take part.
func MatMul(d Dispatcher, a, b Handle, opts ...MatMulOption) Handle {
	return applyMatMul(d, matMulOp, opts, a, b)
}

// BatchMatMul multiplies the matrices in the last two axes of a and b. The axes
// before those broadcast.
func BatchMatMul(d Dispatcher, a, b Handle, opts ...MatMulOption) Handle {
	return applyMatMul(d, batchMatMulOp, opts, a, b)
}

func applyMatMul(d Dispatcher, op *Op, opts []MatMulOption, inputs ...Handle) Handle {
	var set MatMulOption
	for _, opt := range opts {
		if set |= opt; set >= MatMulOption(len(matMulAttrs)) {
			return fail(d, errs.Invalid("%s: %d is not an option", op.Name(), opt))
		}
	}
	return apply(d, op, matMulAttrs[set], inputs...)
}

func matMulDef(name string, batched bool) Def {
	return Def{
		Name:   name,
		Inputs: 2,
		Attrs:  matMulAttrs[0],
		Shape:  func(c *ShapeContext) error { return matMulShape(c, batched) },
		Kernel: matMulKernel,
	}
}

func matMulKernel(k *KernelContext) error {
	return loops.MatMul(k.product(), k.result(), k.array(0), k.array(1))
}

func (k *KernelContext) product() loops.Product {
	return loops.Product{
		TransposeA: Attr[bool](k.Attrs(), "transpose_a"),
		TransposeB: Attr[bool](k.Attrs(), "transpose_b"),
		Context:    k.ctx,
		Cores:      k.cores,
	}
}

func matMulShape(c *ShapeContext, batched bool) error {
	if err := numberTypes.require(c.inputs...); err != nil {
		return err
	}
	return productShape(c, batched)
}

// productShape describes the product of the first two inputs, in the type of the first.
func productShape(c *ShapeContext, batched bool) error {
	a, b := c.inputs[0], c.inputs[1]
	for _, x := range c.inputs[:2] {
		switch {
		case !x.UnknownRank && len(x.Shape) < 2:
			return fmt.Errorf("%v x %v: a matrix needs two axes", a, b)
		case !batched && len(x.Shape) > 2:
			return fmt.Errorf("%v x %v: a matrix has two axes; BatchMatMul takes more", a, b)
		}
	}
	batchA, m, innerA := matrixOf(a, Attr[bool](c.attrs, "transpose_a"))
	batchB, innerB, n := matrixOf(b, Attr[bool](c.attrs, "transpose_b"))
	if _, ok := sameLength(innerA, innerB); !ok {
		return fmt.Errorf("%v x %v: the inner lengths %d and %d differ", a, b, innerA, innerB)
	}
	batch, ok := c.broadcastShapes(batchA, batchB)
	switch {
	case !ok:
		return fmt.Errorf("%v x %v: the batches %v and %v do not broadcast", a, b, batchA, batchB)
	case batched && (a.UnknownRank || b.UnknownRank):
		c.outputs[0] = Spec{DType: a.DType, UnknownRank: true}
	default:
		c.outputs[0] = Spec{DType: a.DType, Shape: c.copyShape(batch, []int{m, n})}
	}
	return nil
}

func matrixOf(x Spec, transposed bool) (batch tensor.Shape, rows, columns int) {
	if x.UnknownRank {
		return nil, tensor.Unknown, tensor.Unknown
	}
	last := len(x.Shape) - 1
	rows, columns = x.Shape[last-1], x.Shape[last]
	if transposed {
		rows, columns = columns, rows
	}
	return x.Shape[:last-1], rows, columns
}

func matMulCost(c *ShapeContext) float64 {
	_, _, inner := matrixOf(c.inputs[0], Attr[bool](c.attrs, "transpose_a"))
	const perMatrix = 60
	_, m, n := matrixOf(c.outputs[0], false)
	each := float64(max(inner, 1))
	if elem.Type(c.outputs[0].DType).IsFloat() {
		each /= floatLanes()
	}
	return visits(c.outputs)*(each+perMatrix/float64(max(m, 1))/float64(max(n, 1))) + visits(c.inputs)/floatLanes()
}
