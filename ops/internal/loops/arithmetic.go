package loops

import (
	"bytes"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/cores"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// This file has the elementwise ops that take more than one call of Map.

// Zip is Map for two inputs. It refuses the integers that f is not defined for.
func Zip(p *cores.Pool, f *kernels.Function, out, a, b Array) error {
	switch {
	case len(out.Data) == 0:
	case f == kernels.Div && b.Type.IsInteger():
		if i := firstWhere(kernels.Equal, b, scalarOf(b.Type, 0)); i >= 0 {
			return errs.Invalid("integer division by zero, at position %d of the divisor", i)
		}
	case f == kernels.Pow && b.Type.IsInteger():
		if firstWhere(kernels.Less, b, scalarOf(b.Type, 0)) >= 0 {
			least := Array{Type: elem.Int64, Data: elem.Alloc(8)}
			foldBlocks(p, elem.Min, least, b, b.count(), 1)
			return errs.Invalid("an integer cannot be raised to the negative power %d", values[int64](least)[0])
		}
	case f == kernels.Pow && slices.Equal(b.Data, scalarOf(b.Type, 2).Data):
		Map(p, kernels.Square, out, a)
		return nil
	}
	Map(p, f, out, a, b)
	return nil
}

// firstWhere returns the first position at which a comparison of in with a scalar holds, or -1.
func firstWhere(comparison *kernels.Function, in, scalar Array) int {
	holds, s := borrow[uint8](blockElements)
	defer s.release()
	for at, n := 0, in.count(); at < n; at += blockElements {
		holds = holds[:min(blockElements, n-at)]
		Map(nil, comparison, Array{Type: elem.Bool, Data: holds}, in.part(at, len(holds)), scalar)
		if i := bytes.IndexByte(holds, 1); i >= 0 {
			return at + i
		}
	}
	return -1
}

// AddAll sets out to the sum of two inputs or more, with broadcasting, from first to last.
func AddAll(p *cores.Pool, out Array, n int, input func(i int) Array) {
	sum := input(0)
	if n > 2 {
		partial := standIn(out)
		defer partial.release()
		for i := 1; i < n-1; i++ {
			Map(p, kernels.Add, partial.Array, sum, input(i))
			sum = partial.Array
		}
	}
	Map(p, kernels.Add, out, sum, input(n-1))
}

// Select takes a's element where cond is true and b's elsewhere, with broadcasting.
func Select(p *cores.Pool, out, cond, a, b Array) {
	word := kernels.Word(out.Type.Size())
	out.Type, a.Type, b.Type = word, word, word
	Map(p, kernels.Select, out, cond, a, b)
}

// firstNonFinite returns the position of the first NaN or infinity among floats, or -1.
func firstNonFinite(in Array) int {
	differences, s := scratchOf(in.Type, blockElements)
	defer s.release()
	for at, n := 0, in.count(); at < n; at += blockElements {
		x := in.part(at, min(blockElements, n-at))
		zeros := differences.part(0, x.count()) // but for those
		Map(nil, kernels.Sub, zeros, x, x)
		if i := firstWhere(kernels.NotEqual, zeros, scalarOf(in.Type, 0)); i >= 0 {
			return at + i
		}
	}
	return -1
}

// CheckFinite returns an error that names in's first NaN or infinity.
func CheckFinite(in Array) error {
	i := firstNonFinite(in)
	if i < 0 {
		return nil
	}
	shown := Array{Type: elem.Float64, Data: elem.Alloc(8)}
	Cast(nil, shown, in.part(i, 1))
	return errs.Invalid("the element at position %d is %v", i, values[float64](shown)[0])
}
