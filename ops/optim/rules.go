package optim

import (
	"cmp"
	"math"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Rule turns a parameter's gradient into its next value. It is an [SGD] or an [AdamW].
type Rule interface {
	check() error
	// state names the tensors that the rule keeps beside each parameter.
	state() []string
	at(d ops.Dispatcher, m moment) move
}

// A moment holds the float64 scalars that one step's updates have in common.
type moment struct {
	taken ops.Handle // steps, before this one
	rate  ops.Handle
	scale ops.Handle // of the gradients, by clipping
}

// A move returns the next value of a parameter, and replaces the handles in state.
type move func(value, gradient ops.Handle, state []ops.Handle, decays bool) ops.Handle

// SGD is stochastic gradient descent. It adds Decay times the value to the gradient, adds
// that to Momentum times the last such sum, and takes the rate times the result off the value.
type SGD struct {
	_ [0]func() // not comparable, so that any field can be added

	// Momentum is from 0 up to but not including 1. At 0 the rule keeps no state.
	Momentum float64
	Decay    float64
}

func (r SGD) check() error {
	return cmp.Or(checkFraction("Momentum", r.Momentum), checkSize("Decay", r.Decay))
}

func (r SGD) state() []string {
	if r.Momentum == 0 {
		return nil
	}
	return []string{"velocity"}
}

func (r SGD) at(d ops.Dispatcher, m moment) move {
	scale, back := narrow(d, m.scale), narrow(d, ops.Neg(d, m.rate))
	decay, momentum := ops.Scalar(d, float32(r.Decay)), ops.Scalar(d, float32(r.Momentum))
	return func(value, gradient ops.Handle, state []ops.Handle, decays bool) ops.Handle {
		change := ops.Mul(d, gradient, scale)
		if decays && r.Decay > 0 {
			change = ops.MulAdd(d, value, decay, change)
		}
		if len(state) > 0 {
			change = ops.MulAdd(d, state[0], momentum, change)
			state[0] = change
		}
		return ops.MulAdd(d, change, back, value)
	}
}

// AdamW moves each element by the running mean of its gradient, over the root of the running
// mean of its square. Both are corrected for their start at zero, by [Optimizer.Steps].
type AdamW struct {
	_ [0]func() // not comparable, so that any field can be added

	// Betas say how much of each mean a step keeps. Two zeros mean 0.9 and 0.999. One zero
	// is a zero, so {0, 0.999} has no momentum.
	Betas [2]float64
	// Epsilon is added to the root. Zero means 1e-8.
	Epsilon float64
	// Decay times the rate is the part of the value that each step takes off. At 0 this is Adam.
	Decay float64
}

func (r AdamW) check() error {
	if r.Epsilon > 0 && float32(r.Epsilon) == 0 {
		return errs.Invalid("Epsilon is %v, which is 0 as a float32", r.Epsilon)
	}
	return cmp.Or(checkFraction("Betas[0]", r.Betas[0]), checkFraction("Betas[1]", r.Betas[1]), checkSize("Epsilon", r.Epsilon), checkSize("Decay", r.Decay))
}

func (AdamW) state() []string { return []string{"mean", "square"} }

func (r AdamW) at(d ops.Dispatcher, m moment) move {
	betas, one := cmp.Or(r.Betas, [2]float64{0.9, 0.999}), ops.Scalar(d, 1.0)
	times := func(x ops.Handle, factor float64) ops.Handle { return ops.Mul(d, x, ops.Scalar(d, factor)) }
	filled := func(beta float64) ops.Handle {
		return ops.Sub(d, one, ops.Pow(d, ops.Scalar(d, beta), ops.Add(d, m.taken, one)))
	}
	// Clipping and the corrections go into scalars, which spares passes over the parameters.
	keepMean, addMean := ops.Scalar(d, float32(betas[0])), narrow(d, times(m.scale, 1-betas[0]))
	keepSquare, addSquare := ops.Scalar(d, float32(betas[1])), narrow(d, times(ops.Square(d, m.scale), 1-betas[1]))
	correction, epsilon := narrow(d, ops.Rsqrt(d, filled(betas[1]))), ops.Scalar(d, float32(cmp.Or(r.Epsilon, 1e-8)))
	back := narrow(d, ops.Neg(d, ops.Div(d, m.rate, filled(betas[0]))))
	keepValue := narrow(d, ops.Sub(d, one, times(m.rate, r.Decay)))
	return func(value, gradient ops.Handle, state []ops.Handle, decays bool) ops.Handle {
		state[0] = ops.MulAdd(d, gradient, addMean, ops.Mul(d, state[0], keepMean))
		state[1] = ops.MulAdd(d, ops.Square(d, gradient), addSquare, ops.Mul(d, state[1], keepSquare))
		if decays && r.Decay > 0 {
			value = ops.Mul(d, value, keepValue)
		}
		return ops.MulAdd(d, ops.Div(d, state[0], ops.MulAdd(d, ops.Sqrt(d, state[1]), correction, epsilon)), back, value)
	}
}

func narrow(d ops.Dispatcher, x ops.Handle) ops.Handle { return ops.Cast(d, x, tensor.Float32) }

func checkFraction(field string, v float64) error {
	if !(0 <= v && v < 1) {
		return errs.Invalid("%s is %v, but must be at least 0 and below 1", field, v)
	}
	return nil
}

func checkSize(field string, v float64) error {
	if !(0 <= v && v <= math.MaxFloat32) {
		return errs.Invalid("%s is %v, but must be finite and not negative", field, v)
	}
	return nil
}
