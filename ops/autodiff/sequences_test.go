package autodiff_test

import (
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// sequenceUses holds the ops that work along an axis, or over images.
func sequenceUses() map[string][]use {
	picks, _ := tensor.New([]int64{2, 0, 2}, 3, 1)
	scattering := func(op string) []use {
		return []use{on(func(d dispatcher, in []handle) handle {
			return named(op, ops.Attrs{})(d, []handle{in[0], ops.Const(d, picks), in[1]})
		}, dims(3, 2), dims(3, 2))}
	}
	padding := func(before, after int) use {
		return on(func(d dispatcher, in []handle) handle { return ops.Pad(d, in[0], in[1], -1, before, after) }, dims(2, 2), nil)
	}
	conv := ops.NewAttrs("stride", dims(1, 2), "padding", dims(0, 1), "groups", 2)
	result, images, filters := dims(1, 2, 1, 2), dims(1, 2, 2, 2), dims(2, 1, 2, 2)
	pool := ops.Pooling{Size: [2]int{2, 2}, Stride: [2]int{1, 1}}
	pooled := ops.NewAttrs("size", pool.Size[:], "stride", pool.Stride[:])
	return map[string][]use{
		"troupe.GatherAlong": slices.Concat([]use{on(named("troupe.GatherAlong", ops.Attrs{}, picks), dims(3, 2))},
			alone(func(d dispatcher, x handle) handle { values, _ := ops.Sort(d, x, 0); return values }, 3, 2),
			alone(func(d dispatcher, x handle) handle { values, _ := ops.TopK(d, x, 2, -1); return values }, 2, 3)),
		"troupe.Scatter": scattering("troupe.Scatter"), "troupe.ScatterAdd": scattering("troupe.ScatterAdd"),
		"troupe.CumSum": alone(func(d dispatcher, x handle) handle { return ops.CumSum(d, x, 0) }, 3, 2),
		"troupe.Pad":    {padding(1, 2), padding(1, 0)},
		"troupe.Clamp":  {on(named("troupe.Clamp", ops.Attrs{}), dims(4), dims(2, 1), dims(2, 1, 1))},
		"troupe.SliceDynamic": alone(func(d dispatcher, x handle) handle {
			return ops.SliceDynamic(d, x, 1, ops.Scalar(d, int8(-3)), 2)
		}, 2, 4),
		"troupe.Range": {on(func(d dispatcher, in []handle) handle {
			return ops.Range(d, in[0], ops.MulAdd(d, in[1], ops.Scalar(d, 2.5), in[0]), in[1])
		}, nil, nil)},
		"troupe.Dropout": alone(func(d dispatcher, x handle) handle {
			return ops.Dropout(d, x, 0.4, ops.Scalar(d, int64(1)), ops.Scalar(d, int64(2)), ops.PerReplica)
		}, 6),

		"troupe.Conv2D":            {on(named("troupe.Conv2D", conv), images, filters)},
		"troupe.Conv2DImagesGrad":  {on(named("troupe.Conv2DImagesGrad", conv), result, images, filters)},
		"troupe.Conv2DFiltersGrad": {on(named("troupe.Conv2DFiltersGrad", conv), result, filters, images)},
		"troupe.MaxPool2D":         alone(func(d dispatcher, x handle) handle { return ops.MaxPool2D(d, x, pool) }, 1, 1, 2, 3),
		"troupe.AvgPool2D":         alone(func(d dispatcher, x handle) handle { return ops.AvgPool2D(d, x, pool) }, 1, 1, 2, 3),
		"troupe.MaxPool2DGrad":     {on(named("troupe.MaxPool2DGrad", pooled), dims(1, 1, 1, 2), dims(1, 1, 2, 3))},
		"troupe.AvgPool2DGrad":     {on(named("troupe.AvgPool2DGrad", pooled), dims(1, 1, 1, 2), dims(1, 1, 2, 3))},
	}
}
