package conformance

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/tensor"
)

var (
	boolTypes    = []tensor.DType{tensor.Bool}
	signedTypes  = []tensor.DType{tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64}
	integerTypes = slices.Concat(signedTypes, []tensor.DType{tensor.Uint8, tensor.Uint16, tensor.Uint32, tensor.Uint64})
	floatTypes   = []tensor.DType{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64}
	numberTypes  = slices.Concat(integerTypes, floatTypes)
	allTypes     = slices.Concat(boolTypes, numberTypes)
)

// A style is a kind of trial. Every op meets every style in every element type.
type style int

const (
	smallest style = iota // scalars, or the fewest axes that the op takes
	empty                 // an axis of length 0
	small                 // up to four short axes
	special               // small, with NaNs, infinities and zeros of both signs
	long                  // an axis that outruns the vector kernels' unrolling
	styles
)

func (s style) String() string {
	return [...]string{"smallest", "empty", "small", "special", "long"}[s]
}

// A source draws the parts of one trial.
type source struct {
	*rand.Rand
	dtype  tensor.DType
	style  style
	device Device
}

func (s source) coin() bool { return s.IntN(2) == 0 }

// between returns an integer from low to high, inclusive.
func (s source) between(low, high int) int { return low + s.IntN(high-low+1) }

func pick[T any](s source, from []T) T { return from[s.IntN(len(from))] }

// shape returns a shape of the trial's style, with at least minRank axes.
func (s source) shape(minRank int) []int {
	rank := minRank
	switch s.style {
	case smallest:
	case long:
		rank = max(rank, s.between(1, 2))
	default:
		rank = max(rank, s.between(1, 4))
	}
	shape := make([]int, rank)
	for i := range shape {
		shape[i] = s.between(1, 3)
	}
	switch s.style {
	case empty:
		shape[s.IntN(rank)] = 0
	case long:
		shape[s.IntN(rank)] = s.between(33, 160)
	}
	return shape
}

// within returns a shape that broadcasts to shape: half of the time, shape itself.
func (s source) within(shape []int) []int {
	if s.coin() {
		return shape
	}
	part := slices.Clone(shape[s.IntN(len(shape)+1):])
	for i := range part {
		if s.IntN(3) == 0 {
			part[i] = 1
		}
	}
	return part
}

// eitherEnd writes a position among n as a caller may: from the start or the end.
func (s source) eitherEnd(position, n int) int {
	if position < n && s.coin() {
		return position - n
	}
	return position
}

// An input describes one operand. Each replica draws elements of its own.
type input struct {
	dtype   tensor.DType
	shape   []int
	element func() float64
}

func (in input) draw() array {
	return tabulate(in.dtype, in.shape, func([]int) float64 { return number(in.dtype, bits(in.dtype, in.element())) })
}

// input returns an operand of the trial's type.
func (s source) input(shape []int) input { return s.inputOf(s.dtype, shape) }

// inputOf keeps integers small enough for a float64 to hold any sum or product
// of them, and large enough for the narrow types to wrap.
func (s source) inputOf(t tensor.DType, shape []int) input {
	return input{t, shape, func() float64 {
		switch {
		case t == tensor.Bool:
			return truth(s.coin())
		case isFloat(t) && s.style == special && s.IntN(3) == 0:
			return pick(s, []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1)})
		case s.IntN(4) == 0: // ties and zeros
			return float64(s.IntN(3))
		case isFloat(t):
			return s.NormFloat64() * pick(s, []float64{0.01, 1, 1, 10})
		case isSigned(t):
			return float64(s.between(-1000, 1000))
		}
		return float64(s.IntN(1000))
	}}
}

// positions returns an operand of any integer type, with elements in [0, limit).
func (s source) positions(shape []int, limit int) input {
	return input{pick(s, integerTypes), shape, func() float64 { return float64(s.IntN(min(limit, math.MaxInt8))) }}
}

// broadcasting returns n operands whose shapes broadcast together.
func (s source) broadcasting(n int) []input {
	shape, inputs := s.shape(0), make([]input, n)
	for i := range inputs {
		inputs[i] = s.input(s.within(shape))
	}
	return inputs
}
