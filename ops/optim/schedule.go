package optim

import (
	"cmp"
	"math"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Schedule gives the learning rate, as a scalar. step is a float64 scalar: the number of
// steps taken so far. A schedule is made of ops, so a compiled step needs no argument for
// it, and a run that is restored goes on where it was.
type Schedule func(d ops.Dispatcher, step ops.Handle) ops.Handle

// Constant always gives rate.
func Constant(rate float64) Schedule {
	return func(d ops.Dispatcher, _ ops.Handle) ops.Handle { return ops.Scalar(d, rate) }
}

// Linear goes from one rate to another in a straight line, over so many steps, and stays there.
func Linear(from, to float64, steps int) Schedule {
	return between("Linear", from, to, steps, func(_ ops.Dispatcher, done ops.Handle) ops.Handle { return done })
}

// Cosine is [Linear] along half a period of a cosine.
func Cosine(from, to float64, steps int) Schedule {
	return between("Cosine", from, to, steps, func(d ops.Dispatcher, done ops.Handle) ops.Handle {
		return ops.Square(d, ops.Sin(d, ops.Mul(d, done, ops.Scalar(d, math.Pi/2))))
	})
}

// between takes a curve from 0 to 1, over the part of the steps that is done.
func between(name string, from, to float64, steps int, curve Schedule) Schedule {
	return func(d ops.Dispatcher, step ops.Handle) ops.Handle {
		if steps < 1 {
			return ops.Fail(d, errs.Invalid("%s needs at least 1 step, not %d", name, steps))
		} else if err := cmp.Or(checkSize(name+"'s first rate", from), checkSize(name+"'s last rate", to)); err != nil {
			return ops.Fail(d, err)
		}
		one := ops.Scalar(d, 1.0)
		part := curve(d, ops.Minimum(d, ops.Div(d, step, ops.Scalar(d, float64(steps))), one))
		return ops.MulAdd(d, ops.Sub(d, one, part), ops.Scalar(d, from), ops.Mul(d, part, ops.Scalar(d, to)))
	}
}

// Warmup rises to the first rate of then, over so many steps: step i, from 0, has (i+1)/steps
// of it. After those, then runs from its own start.
func Warmup(steps int, then Schedule) Schedule {
	return func(d ops.Dispatcher, step ops.Handle) ops.Handle {
		switch {
		case steps < 0:
			return ops.Fail(d, errs.Invalid("Warmup cannot take %d steps", steps))
		case then == nil:
			return ops.Fail(d, errs.Invalid("Warmup needs a schedule to follow it"))
		}
		n, one := ops.Scalar(d, float64(steps)), ops.Scalar(d, 1.0)
		rate := ops.Cast(d, then(d, ops.ReLU(d, ops.Sub(d, step, n))), tensor.Float64)
		return ops.Mul(d, rate, ops.Minimum(d, ops.Div(d, ops.Add(d, step, one), n), one))
	}
}
