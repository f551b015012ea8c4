package loops

import (
	"errors"
	"fmt"
	"math"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// Scalar returns the one element of x as a T, which is the Go type of t.
func Scalar[T number](t elem.Type, x Array) T {
	var v [1]T
	Cast(nil, Array{Type: t, Data: elem.Bytes(v[:])}, x)
	return v[0]
}

var errZeroStep = errors.New("the step is zero")

// RangeLength counts the numbers from start by step that come before end.
func RangeLength(start, end, step Array) (int, error) {
	if start.Type == elem.Uint64 {
		return stepsBetween(Scalar[uint64](elem.Uint64, start), Scalar[uint64](elem.Uint64, end), Scalar[uint64](elem.Uint64, step))
	} else if start.Type.IsInteger() {
		return stepsBetween(Scalar[int64](elem.Int64, start), Scalar[int64](elem.Int64, end), Scalar[int64](elem.Int64, step))
	}
	from, to, by := Scalar[float64](elem.Float64, start), Scalar[float64](elem.Float64, end), Scalar[float64](elem.Float64, step)
	switch n := math.Ceil((to - from) / by); {
	case by == 0:
		return 0, errZeroStep
	case from-from != 0 || to-to != 0 || by-by != 0:
		return 0, fmt.Errorf("the start %v, the end %v and the step %v must be finite", from, to, by)
	case n >= math.MaxInt:
		return 0, fmt.Errorf("there are too many steps of %v from %v to %v", by, from, to)
	case n == 0 && from != to && from < to == (by > 0): // the quotient has underflowed
		return 1, nil
	case n > 1 && n-(to-from)/by > 0.5 && (roundedTo(start.Type, from+float64((n-1)*by))-to)*math.Copysign(1, by) >= 0:
		return int(n) - 1, nil // only rounding had left room for a last number, as from 0 to 0.3 by 0.1
	default:
		return int(max(n, 0)), nil
	}
}

func roundedTo(t elem.Type, v float64) float64 {
	var word [1]uint64
	rounded := Array{Type: t, Data: elem.Bytes(word[:])[:t.Size()]}
	Cast(nil, rounded, float64sOf([]float64{v}))
	return Scalar[float64](elem.Float64, rounded)
}

func stepsBetween[T int64 | uint64](from, to, by T) (int, error) {
	distance, stride := uint64(to-from), uint64(by)
	switch {
	case by == 0:
		return 0, errZeroStep
	case from == to || from < to != (by > 0):
		return 0, nil
	case by < 0:
		distance, stride = -distance, -stride
	}
	if (distance-1)/stride >= math.MaxInt {
		return 0, fmt.Errorf("there are too many steps of %v from %v to %v", by, from, to)
	}
	return int((distance-1)/stride) + 1, nil
}

// Range sets element i of out to start plus i times step.
func Range(out, start, step Array) {
	if out.Type.IsInteger() {
		progression[uint64](elem.Uint64, out, start, step)
	} else {
		progression[float64](elem.Float64, out, start, step)
	}
}

func progression[T number](t elem.Type, out, start, step Array) {
	block, s := borrow[T](blockElements)
	defer s.release()
	from, by := Scalar[T](t, start), Scalar[T](t, step)
	for at, n := 0, out.count(); at < n; at += len(block) {
		block = block[:min(blockElements, n-at)]
		for i := range block {
			block[i] = from + T(T(at+i)*by) // the conversion forbids a fused multiply-add
		}
		Cast(nil, out.part(at, len(block)), Array{Type: t, Data: elem.Bytes(block)})
	}
}
