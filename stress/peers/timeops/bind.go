//go:build unix

package main

import (
	"fmt"
	"strings"

	"github.com/troupe-engine/troupe/ops"
)

var (
	unary = map[string]func(ops.Dispatcher, ops.Handle) ops.Handle{
		"relu": ops.ReLU, "abs": ops.Abs, "exp": ops.Exp, "tanh": ops.Tanh, "sigmoid": ops.Sigmoid, "gelu": ops.GELU, "erf": ops.Erf,
		"sin": ops.Sin, "log": ops.Log, "sqrt": ops.Sqrt, "rsqrt": ops.Rsqrt, "softmax": ops.Softmax, "log_softmax": ops.LogSoftmax,
	}
	binary = map[string]func(_ ops.Dispatcher, a, b ops.Handle) ops.Handle{
		"add": ops.Add, "mul": ops.Mul, "div": ops.Div, "pow": ops.Pow, "less": ops.Less, "cross_entropy": ops.SoftmaxCrossEntropy,
		"batch_matmul": func(d ops.Dispatcher, a, b ops.Handle) ops.Handle { return ops.BatchMatMul(d, a, b) },
	}
	alongAxes = map[string]func(ops.Dispatcher, ops.Handle, ...int) ops.Handle{
		"sum": ops.Sum, "mean": ops.Mean, "max": ops.Max, "min": ops.Min, "transpose": ops.Transpose,
	}
	products = map[string][]ops.MatMulOption{"matmul": {}, "matmul_transpose_a": {ops.TransposeA}, "matmul_transpose_b": {ops.TransposeB}}
)

// bind returns a function that issues op on x.
func bind(d ops.Dispatcher, op string, x []ops.Handle) (func() ops.Handle, error) {
	name, setting, _ := strings.Cut(op, ":")
	if name == "cast" && len(x) == 1 {
		t, err := typeNamed(setting)
		return func() ops.Handle { return ops.Cast(d, x[0], t) }, err
	}
	axes, err := integers(setting, ',')
	one, two, along, options := unary[name], binary[name], alongAxes[name], products[name]
	switch {
	case err != nil:
		return nil, err
	case one != nil && len(x) == 1:
		return func() ops.Handle { return one(d, x[0]) }, nil
	case two != nil && len(x) == 2:
		return func() ops.Handle { return two(d, x[0], x[1]) }, nil
	case along != nil && len(x) == 1:
		return func() ops.Handle { return along(d, x[0], axes...) }, nil
	case options != nil && len(x) == 2:
		return func() ops.Handle { return ops.MatMul(d, x[0], x[1], options...) }, nil
	case name == "select" && len(x) == 3:
		return func() ops.Handle { return ops.Select(d, x[0], x[1], x[2]) }, nil
	case name == "argmax" && len(x) == 1 && len(axes) == 1:
		return func() ops.Handle { return ops.ArgMax(d, x[0], axes[0]) }, nil
	case name == "gather" && len(x) == 2 && len(axes) == 1:
		return func() ops.Handle { return ops.Gather(d, x[0], x[1], axes[0]) }, nil
	case name == "concat" && len(axes) == 1:
		return func() ops.Handle { return ops.Concat(d, axes[0], x...) }, nil
	}
	return nil, fmt.Errorf("no op %q takes %d inputs and %d axes", name, len(x), len(axes))
}
