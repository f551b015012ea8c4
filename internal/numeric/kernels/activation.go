package kernels

import "math"

// ReLU sets dst[i] = max(x[i], 0), so a NaN stays a NaN. dst may be x.
func ReLU(dst, x []float32) { convert(active.relu, dst, x) }

// ReLUGrad sets dst[i] to 0 where x[i] <= 0, and to grad[i] elsewhere, so also
// where x[i] is a NaN. dst may be grad or x.
func ReLUGrad(dst, grad, x []float32) { zipWith(active.reluGrad, dst, grad, x) }

// Exp sets dst[i] to e to the power x[i], within 2 ulp. dst may be x.
func Exp(dst, x []float32) { convert(active.exp, dst, x) }

// Tanh sets dst[i] to the hyperbolic tangent of x[i], within 3 ulp. dst may be x.
func Tanh(dst, x []float32) { convert(active.tanh, dst, x) }

// Sigmoid sets dst[i] = 1/(1+exp(-x[i])), within 3 ulp. dst may be x.
func Sigmoid(dst, x []float32) { convert(active.sigmoid, dst, x) }

func reluGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = max(v, 0)
	}
}

func reluGradGo(dst, grad, x []float32) {
	for i, g := range grad {
		if x[i] <= 0 {
			dst[i] = 0
		} else {
			dst[i] = g
		}
	}
}

func expGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = float32(math.Exp(float64(v)))
	}
}

func tanhGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = float32(math.Tanh(float64(v)))
	}
}

func sigmoidGo(dst, x []float32) {
	for i, v := range x {
		dst[i] = float32(1 / (1 + math.Exp(-float64(v))))
	}
}
