package nn

import (
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// An Init gives a parameter's first value: float32s of that shape, the same on every replica.
type Init func(d ops.Dispatcher, shape tensor.Shape, seed uint64) ops.Handle

// Constant sets every element to value.
func Constant(value float64) Init {
	return func(d ops.Dispatcher, shape tensor.Shape, _ uint64) ops.Handle {
		return ops.Fill(d, ops.Scalar(d, float32(value)), shape...)
	}
}

// Normal draws from the normal distribution with the mean 0 and that standard deviation.
func Normal(deviation float64) Init {
	return func(d ops.Dispatcher, shape tensor.Shape, seed uint64) ops.Handle {
		return ops.Mul(d, ops.RandomNormal(d, tensor.Float32, shape, seed), ops.Scalar(d, float32(deviation)))
	}
}

// Uniform draws evenly from between -bound and bound.
func Uniform(bound float64) Init {
	return func(d ops.Dispatcher, shape tensor.Shape, seed uint64) ops.Handle {
		return ops.MulAdd(d, ops.RandomUniform(d, tensor.Float32, shape, seed), ops.Scalar(d, float32(2*bound)), ops.Scalar(d, float32(-bound)))
	}
}
