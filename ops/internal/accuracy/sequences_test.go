package accuracy

import (
	"cmp"
	"slices"

	"github.com/troupe-engine/troupe/ops"
)

// ranking returns the places of x from the greatest to the least, with NaNs first.
func ranking(x []exact) (outputs []output) {
	order := []int{0, 1, 2}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(-x[i].float64(), -x[j].float64()) })
	for _, i := range order {
		outputs = append(outputs, is(num(float64(i))))
	}
	return outputs
}

func column(d dispatcher, values ...int64) handle {
	return ops.Reshape(d, integers(d, values...), -1, 1)
}

// image stacks the inputs as the rows of one image, with a column for each sample.
func image(d dispatcher, x ...handle) handle { return ops.Reshape(d, stack(d, x...), 1, 1, len(x), -1) }

var (
	wholeColumn      = ops.Pooling{Size: [2]int{2, 1}}
	wholeColumnAttrs = ops.NewAttrs("size", wholeColumn.Size[:])
	singleSum        = limits{ulps: 2, single: true}
)

var sequenceCases = []opCase{
	{"troupe.Sort", 3, byColumn(func(d dispatcher, x handle) handle {
		_, order := ops.Sort(d, x, 0, ops.Descending)
		return order
	}), ranking, rounded},
	{"troupe.TopK", 3, byColumn(func(d dispatcher, x handle) handle {
		_, order := ops.TopK(d, x, 2, 0)
		return order
	}), func(x []exact) []output { return ranking(x)[:2] }, rounded},
	{"troupe.CumSum", 3, byColumn(func(d dispatcher, x handle) handle { return ops.CumSum(d, x, 0) }), func(x []exact) []output {
		return []output{total(x[:1])[0], total(x[:2])[0], total(x)[0]}
	}, summing},
	ofThree("troupe.GatherAlong", rounded, func(d dispatcher, x handle) handle { return ops.GatherAlong(d, x, column(d, 2, 0, 2), 0) }, 2, 0, 2),
	moves("troupe.Scatter", rounded, 4, func(d dispatcher, x []handle) handle {
		return ops.Scatter(d, stack(d, x[:2]...), column(d, 1, 1), stack(d, x[2:]...), 0)
	}, 0, 3),
	{"troupe.ScatterAdd", 3, func(d dispatcher, x []handle) handle {
		return ops.ScatterAdd(d, stack(d, x[0]), column(d, 0, 0), stack(d, x[1:]...), 0)
	}, total, summing},
	moves("troupe.Pad", single, 2, func(d dispatcher, x []handle) handle { return ops.Pad(d, x[0], ops.Reshape(d, x[1]), 0, 1, 2) }, 1, 0, 1, 1),
	ofThree("troupe.SliceDynamic", rounded, func(d dispatcher, x handle) handle { return ops.SliceDynamic(d, x, 0, ops.Scalar(d, int32(1)), 2) }, 1, 2),
	ternary("troupe.Clamp", rounded, func(x, low, high exact) output {
		y := num(min(max(x.float64(), low.float64()), high.float64()))
		return is(y).by(slices.IndexFunc([]exact{x, low, high}, func(v exact) bool { return v.isNaN() || v.equal(y) }), one)
	}),
	// The first value of seed 0 is above the rate.
	unary("troupe.Dropout", limits{ulps: 2, single: true}, func(x exact) output { return is(x.div(num(1-0x1p-4)), one.div(num(1-0x1p-4))) }).
		issuing(func(d dispatcher, x []handle) handle {
			return ops.Dropout(d, x[0], 0x1p-4, ops.Scalar(d, int32(0)), ops.Scalar(d, int32(0)))
		}),

	{"troupe.Conv2D", 4, func(d dispatcher, x []handle) handle {
		return ops.Conv2D(d, image(d, x[:2]...), image(d, x[2:]...), ops.Convolution{})
	}, dot, singleSum},
	{"troupe.Conv2DImagesGrad", 2, func(d dispatcher, x []handle) handle {
		return apply(d, "troupe.Conv2DImagesGrad", ops.Attrs{}, image(d, x[0]), image(d, x[0]), image(d, x[1]))
	}, dot, singleSum},
	{"troupe.Conv2DFiltersGrad", 4, func(d dispatcher, x []handle) handle {
		return apply(d, "troupe.Conv2DFiltersGrad", ops.Attrs{}, image(d, x[:2]...), image(d, x[0]), image(d, x[2:]...))
	}, dot, singleSum},
	{"troupe.MaxPool2D", 2, func(d dispatcher, x []handle) handle { return ops.MaxPool2D(d, image(d, x...), wholeColumn) }, func(x []exact) []output {
		return []output{inputs(x)[int(argMax(x)[0].value.float64())]}
	}, rounded},
	{"troupe.AvgPool2D", 2, func(d dispatcher, x []handle) handle { return ops.AvgPool2D(d, image(d, x...), wholeColumn) }, mean(false), summing},
	{"troupe.MaxPool2DGrad", 1, func(d dispatcher, x []handle) handle {
		return apply(d, "troupe.MaxPool2DGrad", wholeColumnAttrs, image(d, x[0]), image(d, x[0], x[0]))
	}, func(x []exact) []output { return []output{sumOf(inputs(x)[0], is(zero)), is(zero)} }, rounded},
	{"troupe.AvgPool2DGrad", 1, func(d dispatcher, x []handle) handle {
		return apply(d, "troupe.AvgPool2DGrad", wholeColumnAttrs, image(d, x[0]), image(d, x[0], x[0]))
	}, func(x []exact) []output {
		half := sumOf(is(x[0].div(num(2)), num(0.5)), is(zero))
		return []output{half, half}
	}, summing},
}
