package ops

import "github.com/troupe-engine/troupe/ops/internal/loops"

var reluOp = builtin(perElement(1), unaryDef("ReLU", numberTypes, loops.ReLU))

// ReLU returns max(x, 0). A NaN stays a NaN.
func ReLU(d Dispatcher, x Handle) Handle { return apply(d, reluOp, Attrs{}, x) }

var tanhOp = builtin(perElement(15), unaryDef("Tanh", floatTypes, loops.Tanh))

// Tanh returns the hyperbolic tangent of x, for floats.
func Tanh(d Dispatcher, x Handle) Handle { return apply(d, tanhOp, Attrs{}, x) }

var sigmoidOp = builtin(perElement(15), unaryDef("Sigmoid", floatTypes, loops.Sigmoid))

// Sigmoid returns 1 / (1 + Exp(-x)), for floats.
func Sigmoid(d Dispatcher, x Handle) Handle { return apply(d, sigmoidOp, Attrs{}, x) }

var geluOp = builtin(perElement(25), unaryDef("GELU", floatTypes, loops.GELU))

// GELU returns x times the standard normal distribution function at x, for
// floats. It is the exact form, not the approximation by Tanh.
func GELU(d Dispatcher, x Handle) Handle { return apply(d, geluOp, Attrs{}, x) }
