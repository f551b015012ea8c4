package loops

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// eachShape calls f with shapes of short and long axes. Some are large enough for p to help.
func eachShape(t *testing.T, f func(rng *rand.Rand, p *cores.Pool, shape []int)) {
	p := threeSpareCores(t)
	rng, lengths := rand.New(rand.NewPCG(1, 2)), []int{1, 2, 3, 4, 7, 8, 16, 33, 64, 100, 257, 1031, 2051, 9000}
	small, large := 150, 12
	if testing.Short() || testenv.Race {
		small, large = 25, 2
	}
	for small+large > 0 && !t.Failed() {
		shape := make([]int, 1+rng.IntN(4))
		for i := range shape {
			shape[i] = lengths[rng.IntN(len(lengths))]
		}
		switch n := product(shape); {
		case n < 20000 && small > 0:
			small--
		case n >= leastSplit && n < leastSplit*5/4 && large > 0:
			large--
		default:
			continue
		}
		f(rng, p, shape)
	}
}

// wholeNumbers are small, so that every type holds them and any order of adding is exact.
func wholeNumbers(rng *rand.Rand, shape []int) Array {
	return float32s(func(int) float32 { return float32(rng.Uint32()%64) - 31 }, shape...)
}

func as(t elem.Type, in Array) Array {
	out := Array{Type: t, Shape: in.Shape, Data: elem.Alloc(in.Len() * t.Size())}
	Cast(nil, out, in)
	return out
}

func anyType(rng *rand.Rand) elem.Type {
	types := []elem.Type{elem.Float32, elem.Float32, elem.Float64, elem.BFloat16, elem.Float16, elem.Int8, elem.Int32, elem.Int64}
	return types[rng.IntN(len(types))]
}

// flattened returns shape with some axes made 1, and which.
func flattened(rng *rand.Rand, shape []int) (flat []int, axes Axes) {
	flat, axes = slices.Clone(shape), Axes(rng.IntN(1<<len(shape)))
	for axis := range flat {
		if axes.Has(axis) {
			flat[axis] = 1
		}
	}
	return flat, axes
}

// positionIn returns where an array of shape flat has what it broadcasts to position i of shape.
func positionIn(flat, shape []int, i int) (at int) {
	for axis, span := len(shape)-1, 1; axis >= 0; axis-- {
		at += i % shape[axis] % flat[axis] * span
		i, span = i/shape[axis], span*flat[axis]
	}
	return at
}

// check has run fill an array of type typ, and compares that with want.
func check(t *testing.T, typ elem.Type, want Array, run func(out Array), what ...any) {
	t.Helper()
	got := as(typ, float32s(junk, want.Shape...))
	got.streams = kernels.CanStream() && len(want.Shape)%2 == 0
	run(got)
	if string(got.Data) != string(as(typ, want).Data) {
		t.Errorf("%v in %v is wrong", what, typ)
	}
}

func TestBroadcastsOfManyShapes(t *testing.T) {
	eachShape(t, func(rng *rand.Rand, p *cores.Pool, shape []int) {
		left, _ := flattened(rng, shape)
		right, _ := flattened(rng, shape)
		typ, a, b := anyType(rng), wholeNumbers(rng, left), wholeNumbers(rng, right)
		x := float32s(func(i int) float32 { return values[float32](a)[positionIn(left, shape, i)] }, shape...)
		check(t, typ, x, func(out Array) { Broadcast(p, out, as(typ, a)) }, "Broadcast", left, shape)
		want := float32s(func(i int) float32 { return values[float32](x)[i] - values[float32](b)[positionIn(right, shape, i)] }, shape...)
		check(t, typ, want, func(out Array) { Map(p, kernels.Sub, out, as(typ, a), as(typ, b)) }, "Sub", left, right, shape)
		check(t, typ, want, func(out Array) { Map(p, kernels.Sub, out, as(typ, x), as(typ, b)) }, "Sub", shape, right)
	})
}

func TestBroadcastsOfLittleMoreThanABlock(t *testing.T) {
	for _, width := range []int{3, 100, longRow - 1} {
		for _, rows := range []int{blockElements/width + 1, blockElements/width + 2, (leastSplit+blockElements)/width + 1} {
			row := float32s(func(i int) float32 { return float32(i) }, width)
			x := float32s(func(i int) float32 { return float32(i % width) }, rows, width)
			check(t, elem.Float32, float32s(func(int) float32 { return 0 }, rows, width), func(out Array) { Map(nil, kernels.Sub, out, x, row) }, "Sub", x.Shape)
		}
	}
}

func TestReductionsOfManyShapes(t *testing.T) {
	eachShape(t, func(rng *rand.Rand, p *cores.Pool, shape []int) {
		flat, axes := flattened(rng, shape)
		typ, in := anyType(rng), wholeNumbers(rng, shape)
		values[float32](in)[rng.IntN(in.Len())] = -100
		sums, least := float32s(func(int) float32 { return 0 }, flat...), float32s(func(int) float32 { return 100 }, flat...)
		for i, v := range values[float32](in) {
			at := positionIn(flat, shape, i)
			values[float32](sums)[at] += v
			values[float32](least)[at] = min(values[float32](least)[at], v)
		}
		if typ.IsInteger() {
			sums = as(elem.Int64, sums) // and so wraps
		}
		check(t, typ, sums, func(out Array) { Reduce(p, elem.Sum, out, as(typ, in), axes) }, "Sum", shape, flat)
		check(t, typ, least, func(out Array) { Reduce(p, elem.Min, out, as(typ, in), axes) }, "Min", shape, flat)
	})
}

func TestArgMaxOfManyShapes(t *testing.T) {
	eachShape(t, func(rng *rand.Rand, p *cores.Pool, shape []int) {
		typ, axis, in := anyType(rng), rng.IntN(len(shape)), wholeNumbers(rng, shape)
		x, rows, width := values[float32](in), shape[axis], product(shape[axis+1:])
		for range 2 {
			if x[rng.IntN(len(x))] = 100; typ.IsFloat() && rng.IntN(2) == 0 {
				x[rng.IntN(len(x))] = float32(math.NaN())
			}
		}
		want := float32s(func(i int) float32 {
			column, best := x[i/width*rows*width+i%width:], 0
			for row := range rows {
				if v, most := column[row*width], column[best*width]; v > most || v != v && most == most {
					best = row
				}
			}
			return float32(best)
		}, len(x)/rows)
		check(t, elem.Int64, want, func(out Array) { ArgMax(p, out, as(typ, in), axis) }, "ArgMax", typ, shape, axis)
	})
}

func TestMovesOfManyShapes(t *testing.T) {
	eachShape(t, func(rng *rand.Rand, p *cores.Pool, shape []int) {
		typ, in, perm := anyType(rng), wholeNumbers(rng, shape), rng.Perm(len(shape))
		var turned, strides []int
		for _, axis := range perm {
			turned, strides = append(turned, shape[axis]), append(strides, product(shape[axis+1:]))
		}
		x, typed := values[float32](in), as(typ, in)
		check(t, typ, float32s(func(i int) float32 {
			at := 0
			for axis := len(turned) - 1; axis >= 0; axis-- {
				at, i = at+i%turned[axis]*strides[axis], i/turned[axis]
			}
			return x[at]
		}, turned...), func(out Array) { Transpose(p, out, typed, perm) }, "Transpose", shape, perm)

		axis := perm[0]
		rows, width, order := shape[axis], strides[0], rng.Perm(shape[axis])
		indices := as(elem.Int32, float32s(func(i int) float32 { return float32(order[i]) }, rows))
		check(t, typ, float32s(func(i int) float32 { return x[i+(order[i/width%rows]-i/width%rows)*width] }, shape...), func(out Array) {
			if err := Gather(p, out, typed, indices, axis); err != nil {
				t.Error(err)
			}
		}, "Gather", shape, axis)

		cut := rng.IntN(rows)
		check(t, typ, float32s(func(i int) float32 { return x[i+((i/width+cut)%rows-i/width%rows)*width] }, shape...), func(out Array) {
			tail := slices.Clone(shape)
			tail[axis] = rows - cut
			slice := as(typ, float32s(junk, tail...))
			CopyRange(p, slice, 0, typed, cut, rows-cut, axis)
			CopyRange(p, out, 0, slice, 0, rows-cut, axis)
			CopyRange(p, out, rows-cut, typed, 0, cut, axis)
		}, "CopyRange", shape, axis, cut)
	})
}

func TestTransposesOfManySmallBlocks(t *testing.T) {
	const blocks, rows, columns = 20, 2, 3
	for _, entry := range []int{1, 4} {
		in := float32s(func(i int) float32 { return float32(i) }, blocks, rows, columns, entry)
		want := float32s(func(i int) float32 {
			block, column, row := i/entry/rows/columns, i/entry/rows%columns, i/entry%rows
			return float32(((block*rows+row)*columns+column)*entry + i%entry)
		}, blocks, columns, rows, entry)
		check(t, elem.Int16, want, func(out Array) { Transpose(nil, out, as(elem.Int16, in), []int{0, 2, 1, 3}) }, "Transpose", in.Shape)
	}
}

func TestGatherTakesFewEntriesOfManyRows(t *testing.T) {
	const length = 4
	list := []int{3, 0, 2}
	indices := as(elem.Int32, float32s(func(i int) float32 { return float32(list[i]) }, len(list)))
	for _, entry := range []int{1, 2} {
		rows := leastSplit/len(list)/entry + 1 // so that pieces begin inside a row
		in := float32s(func(i int) float32 { return float32(i) }, rows, length, entry)
		check(t, elem.Float32, float32s(func(i int) float32 {
			return float32((i/entry/len(list)*length+list[i/entry%len(list)])*entry + i%entry)
		}, rows, len(list), entry), func(out Array) {
			if err := Gather(nil, out, in, indices, 1); err != nil {
				t.Error(err)
			}
		}, "Gather", in.Shape)
	}
}

func TestBitsDependOnNeitherHelpersNorOtherRows(t *testing.T) {
	eachShape(t, func(rng *rand.Rand, p *cores.Pool, shape []int) {
		in := float32s(func(int) float32 { return 9 * rng.Float32() }, append([]int{2}, shape...)...)
		second := Array{Type: in.Type, Shape: append([]int{1}, shape...), Data: in.Data[len(in.Data)/2:]}
		flat, axes := flattened(rng, shape)
		compare := func(name string, outShape []int, run func(p *cores.Pool, out, in Array)) {
			both, alone := float32s(junk, append([]int{2}, outShape...)...), float32s(junk, append([]int{1}, outShape...)...)
			run(p, both, in)
			if run(nil, alone, second); string(alone.Data) != string(both.Data[len(alone.Data):]) {
				t.Errorf("%s of %v to %v has other bits in a batch", name, shape, outShape)
			}
		}
		compare("Softmax", shape, func(p *cores.Pool, out, in Array) { Softmax(p, out, in, false) })
		compare("Sum", flat, func(p *cores.Pool, out, in Array) { // in float64, where the order shows
			sums := as(elem.Float64, out)
			terms := as(elem.Float64, in)
			Map(p, kernels.Exp, terms, terms)
			Reduce(p, elem.Sum, sums, terms, axes<<1)
			for i, sum := range values[uint64](sums) {
				values[uint32](out)[i] = uint32(sum)
			}
		})
	})
}
