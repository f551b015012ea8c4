package main

import (
	"regexp"
	"strconv"
	"strings"
)

// An opCase is an op and its inputs, as stress/peers/timeops reads them. But a length may be N,
// N*N/8 or the like, for each of opSides. M is N, up to 512, which keeps the products short.
type opCase struct{ name, line string }

var opSides = []int{32, 1024}

func opCases() []opCase {
	const x, positive, indices = " float32:NxN", " float32:NxN:4", " int64:N:N"
	cases := []opCase{
		{"Add", "add" + x + x},
		{"Add, float64", "add float64:NxN float64:NxN"},
		{"Add, bfloat16", "add bfloat16:NxN bfloat16:NxN"},
		{"Add, int32", "add int32:NxN:100 int32:NxN:100"},
		{"Add a row", "add" + x + " float32:N"},
		{"Add a row of 4", "add float32:N*N/4x4 float32:4"},
		{"Mul by a column", "mul" + x + " float32:Nx1"},
		{"Div", "div" + x + x},
		{"ReLU", "relu" + x},
		{"Abs", "abs" + x},
		{"Less", "less" + x + x},
		{"Select", "select bool:NxN:2" + x + x},

		{"Exp", "exp" + x},
		{"Exp, float64", "exp float64:NxN"},
		{"Tanh", "tanh" + x},
		{"Sigmoid", "sigmoid" + x},
		{"GELU", "gelu" + x},
		{"Erf", "erf" + x},
		{"Sin", "sin" + x},
		{"Log", "log" + positive},
		{"Sqrt", "sqrt" + positive},
		{"Rsqrt", "rsqrt" + positive},
		{"Pow", "pow" + positive + x},

		{"Softmax", "softmax" + x},
		{"Softmax, rows of 8", "softmax float32:N*N/8x8"},
		{"LogSoftmax", "log_softmax" + x},
		{"SoftmaxCrossEntropy", "cross_entropy" + x + indices},

		{"Sum", "sum" + x},
		{"Sum, float64", "sum float64:NxN"},
		{"Sum, bfloat16", "sum bfloat16:NxN"},
		{"Sum, axis 0", "sum:0" + x},
		{"Sum, axis 1", "sum:1" + x},
		{"Sum, the middle of [N N/8 8]", "sum:1 float32:NxN/8x8"},
		{"Max, axis 0", "max:0" + x},
		{"Max, axis 1", "max:1" + x},
		{"Min, axis 1", "min:1" + x},
		{"ArgMax, axis 0", "argmax:0" + x},
		{"ArgMax, axis 1", "argmax:1" + x},

		{"Transpose", "transpose" + x},
		{"Transpose, the first two of [N N/16 16]", "transpose:1,0,2 float32:NxN/16x16"},
		{"Gather, axis 0", "gather:0" + x + indices},
		{"Gather, axis 1", "gather:1" + x + indices},
		{"Concat, axis 0", "concat:0" + x + x},
		{"Concat, axis 1", "concat:1" + x + x},

		{"Cast to bfloat16", "cast:bfloat16" + x},
		{"Cast to float16", "cast:float16" + x},
		{"Cast to float64", "cast:float64" + x},
		{"Cast to int32", "cast:int32" + x},
		{"Cast from bfloat16", "cast:float32 bfloat16:NxN"},
		{"Cast from uint8", "cast:float32 uint8:NxN:256"},
	}
	for _, t := range []string{"float32", "float64", "bfloat16"} {
		for _, c := range []opCase{
			{"MatMul", "matmul T:MxM T:MxM"},
			{"MatMul, TransposeA", "matmul_transpose_a T:MxM T:MxM"},
			{"MatMul, TransposeB", "matmul_transpose_b T:MxM T:MxM"},
			{"MatMul by a column", "matmul T:NxN T:Nx1"},
			{"MatMul of a row", "matmul T:1xN T:NxN"},
			{"BatchMatMul of [N 8 8]", "batch_matmul T:Nx8x8 T:Nx8x8"},
		} {
			cases = append(cases, opCase{c.name + ", " + t, strings.ReplaceAll(c.line, "T", t)})
		}
	}
	return cases
}

var lengthFormula = regexp.MustCompile(`M|N(\*N)?(/\d+)?`)

func (c opCase) at(n int) string {
	return lengthFormula.ReplaceAllStringFunc(c.line, func(formula string) string {
		top, under, _ := strings.Cut(formula, "/")
		divisor, _ := strconv.Atoi(under)
		return strconv.Itoa(map[string]int{"M": min(n, 512), "N": n, "N*N": n * n}[top] / max(divisor, 1))
	})
}
