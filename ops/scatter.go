package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

var gatherAlongOp = builtin(func(c *ShapeContext) float64 { return 4 * (visits(c.inputs[1:]) + visits(c.outputs)) }, Def{
	Name:   enginePrefix + "GatherAlong",
	Inputs: 2,
	Attrs:  NewAttrs("axis", 0),
	Shape:  (*ShapeContext).gatheredAlong,
	Kernel: func(k *KernelContext) error { return loops.GatherAlong(k.result(), k.array(0), k.array(1), k.axisOf()) },
})

// gatheredAlong describes as the output what the second input picks from the first.
func (c *ShapeContext) gatheredAlong() error {
	x, indices := c.inputs[0], c.inputs[1]
	if err := integerTypes.require(indices); err != nil {
		return fmt.Errorf("the tensor of indices %w", err)
	}
	if x.UnknownRank || indices.UnknownRank {
		c.outputs[0] = Spec{DType: x.DType, UnknownRank: true}
		return nil
	}
	axis, err := axisIndex(Attr[int](c.attrs, "axis"), x.Shape)
	if err != nil {
		return err
	}
	shape, fits := c.copyShape(x.Shape), len(x.Shape) == len(indices.Shape)
	for i := 0; fits && i < len(shape); i++ {
		if n := indices.Shape[i]; i == axis {
			shape[i] = n
		} else if n != 1 {
			_, fits = sameLength(shape[i], n)
		}
	}
	if !fits {
		return fmt.Errorf("the indices %v must have the axes of %v, each but axis %d with that length or 1", indices, x, axis)
	}
	c.outputs[0] = Spec{DType: x.DType, Shape: shape}
	return nil
}

// GatherAlong picks elements of x along an axis, each by an index of its own: along
// axis 1 of a matrix, element [i][j] of the result is x[i][indices[i][j]]. The integer
// indices have as many axes as x, and broadcast along all but that one. An index that
// is negative or too large is an invalid argument.
func GatherAlong(d Dispatcher, x, indices Handle, axis int) Handle {
	return apply(d, gatherAlongOp, NewAttrs("axis", axis), x, indices)
}

func scatterDef(name string, class typeClass, add bool) Def {
	return Def{
		Name:   enginePrefix + name,
		Inputs: 3,
		Attrs:  gatherAlongOp.def.Attrs,
		Shape: func(c *ShapeContext) error {
			x, updates := c.inputs[0], c.inputs[2]
			if err := class.require(x, updates); err != nil {
				return err
			}
			if err := c.gatheredAlong(); err != nil {
				return err
			}
			if !updates.mayEqual(c.outputs[0]) {
				return fmt.Errorf("the updates of %v at the indices %v must be %v, not %v", x, c.inputs[1], c.outputs[0], updates)
			}
			c.SetOutput(0, x)
			return nil
		},
		Kernel: func(k *KernelContext) error {
			return loops.Scatter(k.result(), k.array(0), k.array(1), k.array(2), k.axisOf(), add)
		},
	}
}

var (
	scatterOp    = builtin(perElement(3), scatterDef("Scatter", anyType, false))
	scatterAddOp = builtin(perElement(3), scatterDef("ScatterAdd", numberTypes, true))
)

// Scatter returns x with updates in place of the elements that [GatherAlong] would
// pick, whose shape updates has. Where an index repeats, the last update stays.
// To replace whole rows of a matrix, give indices of shape [n 1] and axis 0.
func Scatter(d Dispatcher, x, indices, updates Handle, axis int) Handle {
	return apply(d, scatterOp, NewAttrs("axis", axis), x, indices, updates)
}

// ScatterAdd is [Scatter] for numbers, but adds every update to its element.
func ScatterAdd(d Dispatcher, x, indices, updates Handle, axis int) Handle {
	return apply(d, scatterAddOp, NewAttrs("axis", axis), x, indices, updates)
}

func init() {
	gatherAlongOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		return apply(d, scatterAddOp, b.Attrs, ZerosLike(d, b.Inputs[0]), b.Inputs[1], b.Upstream[0])
	})
	scatterAddOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		switch i {
		case 0:
			return b.Upstream[0]
		case 2:
			return apply(d, gatherAlongOp, b.Attrs, b.Upstream[0], b.Inputs[1])
		}
		return Handle{}
	})
	scatterOp.chainEach(func(d Dispatcher, b Backward, i int) Handle {
		g, indices, updates, axis := b.Upstream[0], b.Inputs[1], b.Inputs[2], Attr[int](b.Attrs, "axis")
		switch i {
		case 0:
			return Scatter(d, g, indices, ZerosLike(d, updates), axis)
		case 2: // scattering the updates' places shows which of them stay
			places := CumSum(d, Cast(d, OnesLike(d, updates), tensor.Int64), axis)
			last := Scatter(d, Cast(d, ZerosLike(d, g), tensor.Int64), indices, places, axis)
			return where(d, Equal(d, GatherAlong(d, last, indices, axis), places), GatherAlong(d, g, indices, axis))
		}
		return Handle{}
	})
}
