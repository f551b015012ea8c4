package autodiff

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var sliceLikeOp, _ = ops.Lookup("SliceLike")

// A Func computes a target from inputs. The checker gives it every
// floating-point input as float64, and needs a float64 back.
type Func func(d ops.Dispatcher, inputs []ops.Handle) ops.Handle

const (
	// step, the cube root of float64's epsilon, balances the errors of
	// truncation and rounding in a central difference.
	step      = 6e-6
	tolerance = 1e-6
)

// Numeric returns the gradient of f with respect to one input, as float64, by
// central differences. The target counts as it does in [Tape.Gradient]. It runs
// f twice for each element.
func Numeric(ctx context.Context, d ops.Dispatcher, f Func, input int, inputs ...*tensor.Tensor) (*tensor.Tensor, error) {
	c, err := newChecker(ctx, d, f, inputs)
	if err != nil {
		return nil, err
	}
	if input < 0 || input >= len(inputs) || c.inputs[input].DType() != tensor.Float64 {
		return nil, errs.Invalid("input %d is not one of the floating-point inputs", input)
	}
	slopes, _, err := c.differences(input)
	if err != nil {
		return nil, err
	}
	return tensor.Wrap(slopes, inputs[input].Shape()...)
}

// Check compares the tape's gradient of f with central differences, for every
// floating-point input. They must agree to 1e-6, relative to values above 1,
// plus the rounding error of the differences. Otherwise the error is an invalid
// argument that gives the input, the element and both values.
//
// It weights the target's elements unequally, so that a rule which mixes them
// up cannot pass. Choose inputs away from the points where f has a kink. An op
// of your own must take float64 to be checked.
func Check(ctx context.Context, d ops.Dispatcher, f Func, inputs ...*tensor.Tensor) error {
	c, err := newChecker(ctx, d, f, inputs)
	if err != nil {
		return err
	}
	if err := c.weigh(); err != nil {
		return err
	}
	checked := false
	for i, in := range c.inputs {
		if in.DType() == tensor.Float64 {
			if err := c.compare(i); err != nil {
				return err
			}
			checked = true
		}
	}
	if !checked {
		return errs.Invalid("there is no floating-point input to check")
	}
	return nil
}

type checker struct {
	ctx    context.Context
	d      ops.Dispatcher
	f      Func
	inputs []*tensor.Tensor
}

func newChecker(ctx context.Context, d ops.Dispatcher, f Func, inputs []*tensor.Tensor) (*checker, error) {
	if f == nil {
		return nil, errs.Invalid("the function is nil")
	}
	c := &checker{ctx, d, f, slices.Clone(inputs)}
	for i, in := range inputs {
		if elem.Type(in.DType()).IsFloat() {
			var err error
			if c.inputs[i], err = ops.Cast(d, ops.Const(d, in), tensor.Float64).Value(ctx); err != nil {
				return nil, err
			}
		}
	}
	_, _, target := c.trace(c.inputs)
	t, err := target.DType(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("running the function in float64: %w", err)
	case t != tensor.Float64:
		return nil, errs.Invalid("the function must compute in float64, but its result is %v", t)
	}
	return c, nil
}

// trace runs f on a new tape.
func (c *checker) trace(inputs []*tensor.Tensor) (tape *Tape, sources []ops.Handle, target ops.Handle) {
	tape = NewTape(c.d)
	for _, in := range inputs {
		sources = append(sources, ops.Const(tape, in))
	}
	tape.Watch(sources...)
	return tape, sources, c.f(tape, slices.Clone(sources))
}

// weigh makes f multiply its elements by weights from 0.5 to 1.5, the first of
// which is 1.
func (c *checker) weigh() error {
	_, _, target := c.trace(c.inputs)
	d := ops.On(c.d, target.Device())
	most, err := item[int64](c.ctx, ops.AllReduce(d, ops.Size(d, target), collectives.Max))
	if err != nil {
		return err
	}
	list := make([]float64, most)
	for i := range list {
		list[i] = 1 + math.Sin(float64(i))/2
	}
	weights, err := tensor.Wrap(list, len(list))
	plain := c.f
	c.f = func(d ops.Dispatcher, inputs []ops.Handle) ops.Handle {
		y := plain(d, inputs)
		d = ops.On(d, y.Device())
		y = ops.Reshape(d, y, -1)
		return ops.Mul(d, y, ops.Apply(d, sliceLikeOp, ops.Attrs{}, ops.Const(d, weights), y, ops.Scalar(d, int64(0)))[0])
	}
	return err
}

func (c *checker) compare(input int) error {
	numeric, noise, err := c.differences(input)
	if err != nil {
		return err
	}
	analytic := make([]float64, len(numeric))
	tape, sources, target := c.trace(c.inputs)
	if g := tape.Gradient(target, sources[input])[0]; g != (ops.Handle{}) {
		t, err := g.Value(c.ctx)
		if err == nil {
			analytic, err = tensor.View[float64](t)
		}
		if err != nil {
			return fmt.Errorf("the gradient of input %d: %w", input, err)
		}
	}
	for i, want := range numeric {
		if got := analytic[i]; math.IsInf(want, 0) || !(math.Abs(got-want) <= tolerance*max(1, math.Abs(want))+noise[i]) {
			return errs.Invalid("input %d, element %d: the gradient is %.7g, but central differences give %.7g", input, i, got, want)
		}
	}
	return nil
}

// differences returns the slope along each element of an input, and a bound on
// what rounding has added to it.
func (c *checker) differences(input int) (slopes, noise []float64, err error) {
	point, err := tensor.View[float64](c.inputs[input])
	if err != nil {
		return nil, nil, err
	}
	for i, x := range point {
		h := step * max(1, math.Abs(x))
		above, err := c.objective(input, point, i, x+h)
		if err != nil {
			return nil, nil, err
		}
		below, err := c.objective(input, point, i, x-h)
		if err != nil {
			return nil, nil, err
		}
		slopes = append(slopes, (above-below)/((x+h)-(x-h)))
		noise = append(noise, 0x1p-52*(math.Abs(above)+math.Abs(below))/h)
	}
	return slopes, noise, nil
}

// objective returns the number that the target stands for, with element i of
// one input moved to x.
func (c *checker) objective(input int, point []float64, i int, x float64) (float64, error) {
	inputs, point := slices.Clone(c.inputs), slices.Clone(point)
	point[i] = x
	var err error
	if inputs[input], err = tensor.Wrap(point, inputs[input].Shape()...); err != nil {
		return 0, err
	}
	tape, _, target := c.trace(inputs)
	d := ops.On(c.d, target.Device())
	own := ops.Sum(d, ops.Mul(d, target, tape.endOf(target).weight(d)))
	return item[float64](c.ctx, ops.AllReduce(d, own, collectives.Sum))
}

func item[T tensor.Element](ctx context.Context, h ops.Handle) (T, error) {
	t, err := h.Value(ctx)
	if err != nil {
		var zero T
		return zero, err
	}
	return tensor.Item[T](t)
}
