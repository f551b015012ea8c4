package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/ops/internal/loops"
)

func softmaxDef(name string, logarithm bool) Def {
	return Def{
		Name:   name,
		Inputs: 1,
		Shape: func(c *ShapeContext) error {
			c.SetOutput(0, c.inputs[0])
			return checkLogits(c.inputs[0])
		},
		Kernel: func(k *KernelContext) error {
			loops.Softmax(k.cores, k.result(), k.array(0), logarithm)
			return nil
		},
	}
}

func checkLogits(logits Spec) error {
	if !logits.UnknownRank && len(logits.Shape) == 0 {
		return fmt.Errorf("the logits %v need an axis of classes", logits)
	}
	return floatTypes.require(logits)
}

var softmaxOp = builtin(perVector(30, kernels.Exp), softmaxDef("Softmax", false))

// Softmax turns logits into probabilities along their last axis. Large logits
// do not overflow, and a logit of -Inf gives 0.
func Softmax(d Dispatcher, logits Handle) Handle { return apply(d, softmaxOp, Attrs{}, logits) }

var logSoftmaxOp = builtin(perVector(30, kernels.Exp), softmaxDef("LogSoftmax", true))

// LogSoftmax returns the logarithm of [Softmax], even where that rounds to 0.
func LogSoftmax(d Dispatcher, logits Handle) Handle { return apply(d, logSoftmaxOp, Attrs{}, logits) }

var softmaxCrossEntropyOp = builtin(perVector(30, kernels.Exp), Def{
	Name:   "SoftmaxCrossEntropy",
	Inputs: 2,
	Shape:  func(c *ShapeContext) error { return c.perLabel(c.inputs[0], c.inputs[1]) },
	Kernel: func(k *KernelContext) error { return loops.CrossEntropy(k.cores, k.result(), k.array(0), k.array(1)) },
})

// perLabel describes an output of the type of logits, with an element for each label.
func (c *ShapeContext) perLabel(logits, labels Spec) error {
	if err := checkLogits(logits); err != nil {
		return err
	}
	if err := integerTypes.require(labels); err != nil {
		return fmt.Errorf("the tensor of labels %w", err)
	}
	if logits.UnknownRank {
		c.outputs[0] = Spec{DType: logits.DType, Shape: labels.Shape, UnknownRank: labels.UnknownRank}
		return nil
	}
	rows := c.copyShape(logits.Shape[:len(logits.Shape)-1])
	if !labels.Admits(labels.DType, rows) {
		return fmt.Errorf("the logits %v need labels of shape %v, not %v", logits, rows, labels.Shape)
	}
	for i, n := range labels.Shape {
		rows[i], _ = sameLength(rows[i], n)
	}
	c.outputs[0] = Spec{DType: logits.DType, Shape: rows}
	return nil
}

// SoftmaxCrossEntropy returns a loss for each label: minus the [LogSoftmax] of
// the logits, at that label. The labels are integers, with the shape of logits
// less its last axis. A label out of range is an invalid argument.
func SoftmaxCrossEntropy(d Dispatcher, logits, labels Handle) Handle {
	return apply(d, softmaxCrossEntropyOp, Attrs{}, logits, labels)
}

// OneHotLike is OneHot with the type and depth of the logits, its second input.
var oneHotLikeOp = builtin(perElement(2), Def{
	Name:   "OneHotLike",
	Inputs: 2,
	Shape: func(c *ShapeContext) error {
		err := c.perLabel(c.inputs[1], c.inputs[0])
		c.SetOutput(0, c.inputs[1])
		return err
	},
	Kernel: oneHotOp.def.Kernel,
})

// LogSoftmaxGrad gives g - p*Sum(g) along the last axis. As a formula of other
// ops, the sum could overflow although the result does not.
var logSoftmaxGradOp = builtin(perElement(4), Def{
	Name:   enginePrefix + "LogSoftmaxGrad",
	Inputs: 2,
	Shape: func(c *ShapeContext) error {
		c.SetOutput(0, c.inputs[1])
		if err := checkLogits(c.inputs[1]); err != nil {
			return err
		}
		return c.undo()
	},
	Kernel: func(k *KernelContext) error {
		loops.LogSoftmaxGrad(k.cores, k.result(), k.array(0), k.array(1))
		return nil
	},
})

var lastAxis = NewAttrs("axes", []int{-1}, "keep_dims", false)

func init() {
	noGradient(oneHotLikeOp)
	softmaxOp.chain(func(d Dispatcher, g, _, y Handle) Handle {
		return Mul(d, y, Sub(d, g, Sum(d, Mul(d, g, y), -1, KeepDims)))
	})
	logSoftmaxOp.chain(func(d Dispatcher, g, x, _ Handle) Handle {
		// Exp of the output would magnify that output's rounding.
		return apply(d, logSoftmaxGradOp, Attrs{}, g, Softmax(d, x))
	})
	logSoftmaxGradOp.chainBoth(func(d Dispatcher, u, _, p, _ Handle) Handle {
		return Sub(d, u, Sum(d, Mul(d, u, p), -1, KeepDims))
	}, func(d Dispatcher, u, g, _, _ Handle) Handle {
		return Neg(d, Mul(d, u, Sum(d, g, -1, KeepDims)))
	})
	softmaxCrossEntropyOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		logits, labels := b.Inputs[0], b.Inputs[1]
		excess := Sub(d, Softmax(d, logits), apply(d, oneHotLikeOp, Attrs{}, labels, logits))
		return Mul(d, excess, apply(d, sumGradOp, lastAxis, b.Upstream[0], logits))
	})
}
