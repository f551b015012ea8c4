package loops

import (
	"math"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// A Norm says how rows are brought to a root mean square of 1.
type Norm struct {
	Centred bool // a row's mean is taken off first
	Epsilon float64
}

// Normalize sets out to x's normalised rows, times weight, plus bias if n is centred.
func Normalize(p *cores.Pool, n Norm, out, x, weight, bias Array) {
	if width := weight.count(); width > 0 {
		share(p, norming{Norm: n, out: out, x: x, weight: weight, bias: bias}, x.count()/width, 4*width)
	}
}

// NormGrad takes g, the gradient of Normalize's result, in float32 or float64. It sets dx to
// that of x, and terms to what adds up to that of the weight.
func NormGrad(p *cores.Pool, n Norm, dx, terms, g, x, weight Array) {
	if width := weight.count(); width > 0 {
		share(p, norming{Norm: n, out: dx, terms: terms, g: g, x: x, weight: weight}, x.count()/width, 8*width)
	}
}

// A norming is the job of Normalize, or with g of NormGrad. A unit is a row.
type norming struct {
	Norm
	out, x, weight, bias Array
	terms, g             Array
}

// normChunk is about how many elements go through each step together.
const normChunk = 4096

func (n norming) run(lo, hi int) {
	width := n.weight.count()
	atOnce := min(hi-lo, max(normChunk/width, 1))
	room, s := scratchOf(computedIn(n.x.Type), 2*atOnce*(width+1))
	defer s.release()
	shapes, held := borrow[int](4)
	defer held.release()
	for row := lo; row < hi; row += atOnce {
		rows := min(atOnce, hi-row)
		matrix, column := append(shapes[:0], rows, width), append(shapes[2:2], rows, 1)
		part := func(a Array, at int, shape []int) Array {
			a = a.part(at, shape[0]*shape[1])
			a.Shape = shape
			return a
		}
		c := chunk{
			unit: part(room, 0, matrix), work: part(room, rows*width, matrix),
			factor: part(room, 2*rows*width, column), mean: part(room, 2*rows*width+rows, column),
		}
		out := part(n.out, row*width, matrix)
		switch c.normalize(n.Norm, part(n.x, row*width, matrix)); {
		case n.g.Data != nil:
			c.gradient(n.Norm, out, part(n.terms, row*width, matrix), part(n.g, row*width, matrix), n.weight)
		case n.Centred:
			Map(nil, kernels.MulAdd, out, c.unit, n.weight, n.bias)
		default:
			Map(nil, kernels.Mul, out, c.unit, n.weight)
		}
	}
}

// A chunk is some rows on their way through a norm.
type chunk struct {
	unit, work   Array // the normalised rows, and room of that size
	factor, mean Array // what each row was multiplied by, and room of that size
}

// average sets mean to the mean of each row of x.
func (c *chunk) average(x Array) {
	width := x.Shape[1]
	foldBlocks(nil, elem.Sum, c.mean, x, width, 1)
	for i := range x.Shape[0] {
		setFloat(c.mean, i, floatAt(c.mean, i)/float64(width))
	}
}

func (c *chunk) normalize(n Norm, x Array) {
	from := x
	if isHalf(x.Type) {
		Cast(nil, c.unit, x)
		from = c.unit
	}
	if n.Centred {
		c.average(from)
		Map(nil, kernels.Sub, c.unit, from, c.mean)
		from = c.unit
	}
	Map(nil, kernels.Square, c.work, from)
	c.average(c.work)
	for i := range x.Shape[0] {
		setFloat(c.factor, i, 1/math.Sqrt(floatAt(c.mean, i)+n.Epsilon))
	}
	Map(nil, kernels.Mul, c.unit, from, c.factor)
	for i, width := 0, x.Shape[1]; i < x.Shape[0]; i++ {
		if factor := floatAt(c.factor, i); !(factor > 0 && factor < 0x1p50) {
			setFloat(c.factor, i, normalizeScaled(n, c.unit.part(i*width, width), x.part(i*width, width)))
		}
	}
}

// normalizeScaled redoes a row whose squares may have overflowed or underflowed, and returns its factor.
func normalizeScaled(n Norm, unit, x Array) float64 {
	row, s := borrow[float64](x.count())
	defer s.release()
	wide := Array{Type: elem.Float64, Data: elem.Bytes(row)}
	Cast(nil, wide, x)
	largest, mean, squares := math.Sqrt(n.Epsilon), 0.0, 0.0
	for _, v := range row {
		largest = max(largest, math.Abs(v))
	}
	_, exponent := math.Frexp(largest)
	for i, v := range row {
		if row[i] = math.Ldexp(v, -exponent); n.Centred {
			mean += row[i]
		}
	}
	for i := range row {
		row[i] -= mean / float64(len(row))
		squares += row[i] * row[i]
	}
	root := math.Hypot(math.Sqrt(squares/float64(len(row))), math.Ldexp(math.Sqrt(n.Epsilon), -exponent))
	for i := range row {
		row[i] /= root
	}
	Cast(nil, unit, wide)
	return math.Ldexp(1/root, -exponent)
}

// gradient takes from g·weight what lies along the normalised row, and its mean if that was centred.
func (c *chunk) gradient(n Norm, dx, terms, g, weight Array) {
	Map(nil, kernels.Mul, terms, g, c.unit)
	Map(nil, kernels.Mul, dx, g, weight)
	Map(nil, kernels.Mul, c.work, dx, c.unit)
	c.average(c.work)
	Map(nil, kernels.Mul, c.work, c.unit, c.mean)
	if n.Centred {
		c.average(dx)
		Map(nil, kernels.Sub, dx, dx, c.mean)
	}
	Map(nil, kernels.Sub, dx, dx, c.work)
	Map(nil, kernels.Mul, dx, dx, c.factor)
}

// floatAt and setFloat take float32s or float64s.
func floatAt(a Array, i int) float64 {
	if a.Type == elem.Float32 {
		return float64(values[float32](a)[i])
	}
	return values[float64](a)[i]
}

func setFloat(a Array, i int, v float64) {
	if a.Type == elem.Float32 {
		values[float32](a)[i] = float32(v)
	} else {
		values[float64](a)[i] = v
	}
}
