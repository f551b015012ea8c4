package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A use is a call that ran, with all that is known about its tensors.
type use struct {
	call   ops.Call
	inputs []ops.Spec
	output *tensor.Tensor
}

// lastCall remembers the last call of one op.
type lastCall struct {
	next ops.Dispatcher
	op   string
	call ops.Call
}

func (l *lastCall) Dispatch(call ops.Call) []ops.Handle {
	if call.Op.Name() == l.op {
		l.call = call
		l.call.Inputs = slices.Clone(call.Inputs)
	}
	return l.next.Dispatch(call)
}

// eachUse runs every trial of the numerical ops on the default device.
func eachUse(t *testing.T, check func(ctx context.Context, d ops.Dispatcher, u use) error) {
	d := newEngine(t).Stream(t.Context())
	for _, c := range slices.Concat(elementwiseCases, reductionCases, transformerCases, layoutCases, sequenceCases, imageCases, gradientCases, randomCases) {
		t.Run(c.op, func(t *testing.T) {
			c.each(t, Device{Sparse: testenv.Quick(), FewTypes: testenv.Quick()}, func(tr trial) (err error) {
				var u use
				var handles []ops.Handle
				for _, in := range tr.inputs {
					value, err := in.draw().tensor()
					if err != nil {
						return err
					}
					handles = append(handles, ops.Const(d, value))
				}
				last := &lastCall{next: d, op: c.op}
				if u.output, err = tr.issue(last, handles).Value(t.Context()); err != nil {
					return err
				}
				u.call = last.call
				for _, h := range u.call.Inputs {
					value, err := h.Value(t.Context())
					if err != nil {
						return err
					}
					u.inputs = append(u.inputs, ops.SpecOf(value))
				}
				return check(t.Context(), d, u)
			})
		})
	}
}

// blur forgets some of what is known about a tensor.
func blur(random *rand.Rand, s ops.Spec) ops.Spec {
	switch random.IntN(5) {
	case 0:
		return s
	case 1:
		return ops.Spec{DType: s.DType, UnknownRank: true}
	}
	s.Value, s.Shape = nil, slices.Clone(s.Shape)
	for axis := range s.Shape {
		if random.IntN(3) == 0 {
			s.Shape[axis] = tensor.Unknown
		}
	}
	return s
}

func TestShapeRulesStayRightWithLessKnown(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	eachUse(t, func(_ context.Context, _ ops.Dispatcher, u use) error {
		inputs := slices.Clone(u.inputs)
		for attempt := range 6 {
			out, err := u.call.Op.Infer(u.call.Attrs, inputs...)
			switch {
			case err != nil:
				return fmt.Errorf("%v, known as %v: %w", u.inputs, inputs, err)
			case !out[0].Admits(u.output.DType(), u.output.Shape()),
				attempt == 0 && !out[0].Known(),
				out[0].Value != nil && !tensor.Equal(out[0].Value, u.output):
				return fmt.Errorf("%v %v, known as %v: inferred %v, but got %v", u.call.Attrs, u.inputs, inputs, out[0], u.output)
			}
			for i := range inputs {
				inputs[i] = blur(random, u.inputs[i])
			}
		}
		return nil
	})
}

// A rule that lets through what its kernel cannot take shows as a panic, which
// the engine reports as an internal error.
func TestAWrongInputIsNeverAnInternalError(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	eachUse(t, func(ctx context.Context, d ops.Dispatcher, u use) error {
		for i, right := range u.inputs {
			s := source{random, right.DType, style(random.IntN(int(styles))), Device{}}
			shape := s.shape(0)
			if s.coin() {
				s.dtype, shape = pick(s, allTypes), right.Shape
			}
			wrong, err := s.input(shape).draw().each(s.dtype, func(v float64) float64 { return min(v, 3) }).tensor()
			if err != nil {
				return err
			}
			inputs := slices.Clone(u.call.Inputs)
			inputs[i] = ops.Const(d, wrong)
			err = ops.Apply(d, u.call.Op, u.call.Attrs, inputs...)[0].Wait(ctx)
			if err != nil && !errors.Is(err, errs.InvalidArgument) {
				return fmt.Errorf("%v with %v as input %d: %w", u.inputs, wrong, i, err)
			}
		}
		return nil
	})
}

func TestTypesWithoutACaseAreRefused(t *testing.T) {
	d := newEngine(t).Stream(t.Context())
	for _, c := range slices.Concat(elementwiseCases, reductionCases, transformerCases, layoutCases, sequenceCases, imageCases, gradientCases, randomCases) {
		c.types = slices.DeleteFunc(slices.Clone(allTypes), func(dtype tensor.DType) bool { return slices.Contains(c.types, dtype) })
		c.each(t, Device{Sparse: testenv.Quick(), FewTypes: testenv.Quick()}, func(tr trial) error {
			if err := tr.run(t.Context(), d, cpu0); !errors.Is(err, errs.InvalidArgument) {
				return fmt.Errorf("%s: got error %v, want an invalid argument", c.op, err)
			}
			return nil
		})
	}
}
