package conformance

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// sequenceCases holds the ops that order, place or count elements along an axis.
var sequenceCases = []opCase{
	{"troupe.Sort", numberTypes, ordering(false)},
	{"troupe.TopK", numberTypes, ordering(true)},
	{"troupe.CumSum", numberTypes, drawCumSum},
	{"troupe.GatherAlong", allTypes, drawGatherAlong},
	{"troupe.Scatter", allTypes, scattering(ops.Scatter, false)},
	{"troupe.ScatterAdd", numberTypes, scattering(ops.ScatterAdd, true)},
	{"troupe.Pad", allTypes, drawPad},
	{"troupe.SliceDynamic", allTypes, drawSliceDynamic},
	{"troupe.Range", numberTypes, drawRange},
	{"troupe.Clamp", numberTypes, drawClamp},
	{"troupe.Dropout", floatTypes, drawDropout},
	{"troupe.Checksum", allTypes, drawChecksum},
}

func drawChecksum(s source) trial {
	return trial{inputs: []input{s.input(s.shape(0))}, issue: named("troupe.Checksum").with(), model: func(in []array) array {
		var data []byte
		for _, n := range in[0].shape {
			data = binary.LittleEndian.AppendUint64(data, uint64(n))
		}
		for _, v := range in[0].values {
			data = append(data, binary.LittleEndian.AppendUint64(nil, bits(in[0].dtype, v))[:in[0].dtype.Size()]...)
		}
		return array{tensor.Int64, []int{1}, []float64{float64(crc32.ChecksumIEEE(data))}}
	}}
}

// exactly is a scalar operand that every replica has.
func exactly(t tensor.DType, v float64) input { return input{t, nil, func() float64 { return v }} }

// adding is the tolerance of a model that only multiplies and adds its inputs.
func adding(model func([]array) array) tolerance {
	return tolerance{16, func(in []array) array {
		sizes := make([]array, len(in))
		for i, a := range in {
			sizes[i] = a.each(a.dtype, math.Abs)
		}
		return model(sizes)
	}}
}

func ordering(top bool) func(source) trial {
	return func(s source) trial {
		shape := s.shape(1)
		axis, written := s.axis(shape)
		k, opts := shape[axis], []ops.SortOption{ops.Descending}[:s.IntN(2)]
		if top {
			k = s.IntN(k+1) / s.between(1, 8)
		}
		return trial{
			inputs: []input{s.input(shape)},
			issue: func(d ops.Dispatcher, in []ops.Handle) (indices ops.Handle) {
				if top {
					_, indices = ops.TopK(d, in[0], k, written)
				} else {
					_, indices = ops.Sort(d, in[0], written, opts...)
				}
				return indices
			},
			model: func(in []array) array {
				orders := map[int][]int{} // by the offset of a lane's start
				return tabulate(tensor.Int64, with(shape, axis, k), func(index []int) float64 {
					start := in[0].offset(with(index, axis, 0))
					if orders[start] == nil {
						order, lane := make([]int, shape[axis]), make([]float64, shape[axis])
						for i := range order {
							order[i], lane[i] = i, in[0].at(with(index, axis, i)...)
						}
						slices.SortStableFunc(order, func(i, j int) int { // Compare puts a NaN first
							if top || len(opts) > 0 {
								return cmp.Compare(-lane[i], -lane[j])
							}
							return cmp.Compare(-lane[j], -lane[i])
						})
						orders[start] = order
					}
					return float64(orders[start][index[axis]])
				})
			},
		}
	}
}

func drawCumSum(s source) trial {
	shape, reverse := s.shape(1), s.coin()
	axis, written := s.axis(shape)
	model := func(in []array) array {
		return tabulate(s.dtype, shape, func(index []int) float64 {
			sum := math.Copysign(0, -1)
			for i := range shape[axis] {
				if i == index[axis] || i > index[axis] == reverse {
					sum += in[0].at(with(index, axis, i)...)
				}
			}
			return sum
		})
	}
	tr := trial{inputs: []input{s.input(shape)}, model: model, tolerance: adding(model)}
	tr.issue = func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.CumSum(d, in[0], written) }
	if reverse {
		tr.issue = named("troupe.CumSum").with("axis", written, "reverse", true)
	}
	return tr
}

// along returns indices into an axis of shape, and the shape of what they pick.
func (s source) along(shape []int, axis int) (indices input, picked []int) {
	picked = with(shape, axis, min(s.between(1, 4), 4*shape[axis]))
	own := slices.Clone(picked)
	for i := range own {
		if i != axis && s.IntN(3) == 0 {
			own[i] = 1
		}
	}
	return s.positions(own, shape[axis]), picked
}

func drawGatherAlong(s source) trial {
	shape := s.shape(1)
	axis, written := s.axis(shape)
	picks, picked := s.along(shape, axis)
	return trial{
		inputs: []input{s.input(shape), picks},
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.GatherAlong(d, in[0], in[1], written) },
		model: func(in []array) array {
			return rearranged(picked, func(index []int) []int { return with(index, axis, int(in[1].at(index...))) })(in)
		},
	}
}

func scattering(op func(d ops.Dispatcher, x, indices, updates ops.Handle, axis int) ops.Handle, adds bool) func(source) trial {
	return func(s source) trial {
		shape := s.shape(1)
		axis, written := s.axis(shape)
		picks, picked := s.along(shape, axis)
		tr := trial{
			inputs: []input{s.input(shape), picks, s.input(picked)},
			issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return op(d, in[0], in[1], in[2], written) },
			model: func(in []array) array {
				out := in[0].each(s.dtype, same)
				for index := range indices(picked) {
					if element := &out.values[out.offset(with(index, axis, int(in[1].at(index...))))]; adds {
						*element += in[2].at(index...)
					} else {
						*element = in[2].at(index...)
					}
				}
				return out
			},
		}
		if adds {
			tr.tolerance = adding(tr.model)
		}
		return tr
	}
}

func drawPad(s source) trial {
	shape, before, after := s.shape(1), s.IntN(3), s.IntN(3)
	axis, written := s.axis(shape)
	return trial{
		inputs: []input{s.input(shape), s.input(nil)},
		issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			return ops.Pad(d, in[0], in[1], written, before, after)
		},
		model: func(in []array) array {
			return tabulate(s.dtype, with(shape, axis, before+shape[axis]+after), func(index []int) float64 {
				if i := index[axis] - before; 0 <= i && i < shape[axis] {
					return in[0].at(with(index, axis, i)...)
				}
				return in[1].at()
			})
		},
	}
}

func drawSliceDynamic(s source) trial {
	shape := s.shape(1)
	axis, written := s.axis(shape)
	start := s.between(0, shape[axis]/2)
	end := s.between(start, shape[axis])
	given := exactly(pick(s, integerTypes), float64(start))
	if s.coin() {
		given = exactly(tensor.Int16, float64(s.eitherEnd(start, shape[axis])))
	}
	return trial{
		inputs: []input{s.input(shape), given},
		issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			return ops.SliceDynamic(d, in[0], written, in[1], end-start)
		},
		model: modelSlice(shape, axis, start, end),
	}
}

func drawRange(s source) trial {
	start, end, step := float64(s.IntN(100)), float64(s.IntN(100)), float64(s.between(1, 9))
	if isFloat(s.dtype) {
		step /= 4
	}
	if (isFloat(s.dtype) || isSigned(s.dtype)) && s.coin() {
		end, step = -end, -step
	}
	return trial{
		inputs: []input{exactly(s.dtype, start), exactly(s.dtype, end), exactly(s.dtype, step)},
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Range(d, in[0], in[1], in[2]) },
		model: func([]array) array {
			var values []float64
			for v := start; v*step < end*step; v += step {
				values = append(values, v)
			}
			return array{s.dtype, []int{len(values)}, values}
		},
	}
}

func drawClamp(s source) trial {
	return trial{
		inputs: s.broadcasting(3),
		issue:  func(d ops.Dispatcher, in []ops.Handle) ops.Handle { return ops.Clamp(d, in[0], in[1], in[2]) },
		model: func(in []array) array {
			return tabulate(s.dtype, broadcast(in[0].shape, in[1].shape, in[2].shape), func(index []int) float64 {
				return min(max(in[0].at(index...), in[1].at(index...)), in[2].at(index...))
			})
		},
	}
}

func drawDropout(s source) trial {
	shape, rate, opts := s.shape(0), pick(s, []float64{0, 0.1, 0.5, 0.7, 1}), []ops.RandomOption{ops.PerReplica}[:s.IntN(2)]
	return trial{
		inputs: []input{s.input(shape), s.inputOf(pick(s, integerTypes), nil), s.inputOf(pick(s, integerTypes), nil)},
		issue: func(d ops.Dispatcher, in []ops.Handle) ops.Handle {
			return ops.Dropout(d, in[0], rate, in[1], in[2], opts...)
		},
		across: func(all [][]array, replica int) array {
			x, seed, step := all[replica][0], uint64(int64(all[replica][1].at())), uint64(int64(all[replica][2].at()))
			draws := drawn(tensor.Float32, shape, seed+mix(step)-mix(0), replica*len(opts), oneFraction)
			return tabulate(s.dtype, shape, func(index []int) float64 {
				if draws.at(index...) < rate {
					return 0
				}
				return x.at(index...) / (1 - rate)
			})
		},
		tolerance: tolerance{ulps: 2},
	}
}
