package ranktest

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/tensor"
)

// A model is the arithmetic of one element type, in plain Go on one goroutine.
// It shares no code with the engine's kernels.
type model[T collectives.Element] struct {
	ops    []collectives.Op
	random func(source *rand.PCG, op collectives.Op) T
	reduce func(op collectives.Op, srcs [][]T) []T
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

var float32s = floats[float32]()

func integers[T integer]() model[T] {
	pairs := arithmetic[T]()
	pairs[collectives.BitAnd] = func(a, b T) T { return a & b }
	pairs[collectives.BitOr] = func(a, b T) T { return a | b }
	pairs[collectives.BitXor] = func(a, b T) T { return a ^ b }
	return model[T]{
		ops: []collectives.Op{collectives.Sum, collectives.Prod, collectives.Min, collectives.Max,
			collectives.BitAnd, collectives.BitOr, collectives.BitXor},
		// Over many ranks, even bits would take three of the ops to a constant.
		random: func(source *rand.PCG, op collectives.Op) T {
			switch op {
			case collectives.Prod:
				return T(source.Uint64() | 1)
			case collectives.BitAnd:
				return ^(T(1) << (source.Uint64() % 64))
			case collectives.BitOr:
				return T(1) << (source.Uint64() % 64)
			}
			return T(source.Uint64())
		},
		reduce: func(op collectives.Op, srcs [][]T) []T { return fold(srcs, pairs[op]) },
	}
}

func arithmetic[T collectives.Number]() map[collectives.Op]func(a, b T) T {
	return map[collectives.Op]func(a, b T) T{
		collectives.Sum:  func(a, b T) T { return a + b },
		collectives.Prod: func(a, b T) T { return a * b },
		collectives.Min:  func(a, b T) T { return min(a, b) },
		collectives.Max:  func(a, b T) T { return max(a, b) },
	}
}

var oddFloats = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 0x1p-24, 0x1p-133, 0x1p-1070, 65504, 3e38}

func floats[T float32 | float64]() model[T] {
	pairs := arithmetic[T]()
	return model[T]{
		ops: []collectives.Op{collectives.Sum, collectives.Prod, collectives.Min, collectives.Max, collectives.Mean},
		// Full mantissas at several scales make any other order round otherwise.
		random: func(source *rand.PCG, _ collectives.Op) T {
			bits := source.Uint64()
			if pick := int(bits % 1024); pick < len(oddFloats) {
				return T(oddFloats[pick])
			}
			return T(float64(int64(bits)) * 0x1p-64 * float64(int(1)<<(bits%6)))
		},
		reduce: func(op collectives.Op, srcs [][]T) []T {
			if op != collectives.Mean {
				return fold(srcs, pairs[op])
			}
			return convert(fold(srcs, pairs[collectives.Sum]), func(v T) T { return v / T(len(srcs)) })
		},
	}
}

func halves[T tensor.F16 | tensor.BF16](widen func(T) float32, narrow func(float32) T) model[T] {
	return model[T]{
		ops:    float32s.ops,
		random: func(source *rand.PCG, op collectives.Op) T { return narrow(float32s.random(source, op)) },
		reduce: func(op collectives.Op, srcs [][]T) []T {
			wide := convert(srcs, func(src []T) []float32 { return convert(src, widen) })
			return convert(float32s.reduce(op, wide), narrow)
		},
	}
}

func bools() model[bool] {
	return model[bool]{
		ops: []collectives.Op{collectives.Any, collectives.All},
		random: func(source *rand.PCG, op collectives.Op) bool {
			return (source.Uint64()%8 == 0) == (op == collectives.Any)
		},
		reduce: func(op collectives.Op, srcs [][]bool) []bool {
			if op == collectives.Any {
				return fold(srcs, func(a, b bool) bool { return a || b })
			}
			return fold(srcs, func(a, b bool) bool { return a && b })
		},
	}
}

func fold[T any](srcs [][]T, pair func(a, b T) T) []T {
	return tree(srcs, func(a, b []T) []T {
		merged := slices.Clone(a)
		for i := range merged {
			merged[i] = pair(a[i], b[i])
		}
		return merged
	})
}

// inputs returns slices of the given lengths, which differ by seed, index and position.
func (m model[T]) inputs(seed uint64, op collectives.Op, lengths []int) [][]T {
	all := make([][]T, len(lengths))
	for i, n := range lengths {
		source := rand.NewPCG(seed, uint64(i))
		all[i] = make([]T, n)
		for j := range all[i] {
			all[i][j] = m.random(source, op)
		}
	}
	return all
}

func convert[From, To any](values []From, to func(From) To) []To {
	converted := make([]To, len(values))
	for i, v := range values {
		converted[i] = to(v)
	}
	return converted
}

// sameBits describes the first difference, other than in a NaN's payload.
func sameBits[T collectives.Element](got, want []T) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d elements, want %d", len(got), len(want))
	}
	const stride = 64 // whole runs compare much faster than elements
	for lo := 0; lo < len(got); lo += stride {
		hi := min(lo+stride, len(got))
		if identical(got[lo:hi], want[lo:hi]) {
			continue
		}
		for i := lo; i < hi; i++ {
			if !identical(got[i:i+1], want[i:i+1]) && !(isNaN(got[i]) && isNaN(want[i])) {
				return fmt.Errorf("element %d of %d is %v, want %v", i, len(got), got[i], want[i])
			}
		}
	}
	return nil
}

func identical[T any](a, b []T) bool { return bytes.Equal(elem.Bytes(a), elem.Bytes(b)) }

func isNaN(v any) bool {
	switch v := v.(type) {
	case float64:
		return math.IsNaN(v)
	case float32:
		return math.IsNaN(float64(v))
	case interface{ Float32() float32 }:
		return isNaN(v.Float32())
	}
	return false
}
