package ops

import (
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// A cost estimates a kernel's time in nanoseconds. It runs after the shape
// rule has passed, so every length of an input is known. It is a float so that
// products of lengths cannot overflow.
type cost func(c *ShapeContext) float64

// shortCost is the most that a kernel may cost and still run on the sender.
// Past it, handing over to the device's worker pays for itself.
const shortCost = 6000

// free is the cost of a kernel that touches no elements.
func free(*ShapeContext) float64 { return 0 }

// perElement is the cost of a kernel that spends ns on each element of its
// inputs or of its outputs, whichever have more.
func perElement(ns float64) cost {
	return func(c *ShapeContext) float64 { return ns * max(visits(c.inputs), visits(c.outputs)) }
}

// perMove is perElement for a kernel that mostly moves its elements. ns is its time in plain Go.
func perMove(ns float64) cost { return perElement(ns / min(floatLanes(), 4)) }

func floatLanes() float64 { return float64(kernels.Add.On(elem.Float32).Lanes()) }

// perVector is perElement for a kernel that takes as many elements at once as f does on this CPU.
func perVector(ns float64, f *kernels.Function) cost {
	return func(c *ShapeContext) float64 {
		k := f.On(elem.Type(c.inputs[0].DType))
		if k == nil {
			k = f.On(elem.Float32)
		}
		return ns / float64(min(k.Lanes(), 16)) * max(visits(c.inputs), visits(c.outputs))
	}
}

// visits counts an empty axis as one, because a kernel may still loop over the
// other axes. What is unknown counts as too much for a sender.
func visits(specs []Spec) float64 {
	total := 0.0
	for i := range specs {
		n, unknown := 1.0, specs[i].UnknownRank
		for _, length := range specs[i].Shape {
			n *= float64(max(length, 1))
			unknown = unknown || length < 0
		}
		if unknown {
			n = 1e18
		}
		total += n
	}
	return total
}
