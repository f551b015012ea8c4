// Package sharing holds the two ends of a backward pass, the only places where
// it matters which replicas hold equal values: the target is weighted, and a
// source's gradient is summed.
//
// A graph cannot know that before it is called. So a tape leaves marks in it,
// and the call replaces each by the ops that a tape on a stream would issue.
//
// Across processes the collectives of a backward pass meet by what they belong
// to. A [Pass] labels them, and has the processes check that they have the same.
package sharing

import (
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// namedLevels lists the levels that an op has set apart from the rest.
func namedLevels(v opcore.Varies) (levels []ops.ReplicaOption) {
	for level := range opcore.Deeper {
		if v.Has(level) != v.Has(opcore.Deeper) {
			levels = append(levels, ops.Level(level))
		}
	}
	return levels
}

// DivideByCopies divides x by the number of replicas that hold copies of each
// component of a tensor that varies along v. d must be placed on x's device.
func DivideByCopies(d ops.Dispatcher, x ops.Handle, v opcore.Varies) ops.Handle {
	if v == opcore.Everywhere {
		return x
	}
	copies := ops.Scalar(d, int32(1))
	for _, level := range namedLevels(v) {
		copies = ops.Mul(d, copies, ops.ReplicaCount(d, level))
	}
	if !v.Has(opcore.Deeper) { // the named levels are the ones that differ
		copies = ops.Div(d, ops.ReplicaCount(d), copies)
	}
	return ops.Div(d, x, ops.CastLike(d, copies, x))
}

// SumSpansProcesses reports whether, on a bound stream, SumOverCopies has a round
// with the other processes.
func SumSpansProcesses(v opcore.Varies) bool {
	return v == opcore.Nowhere || v.Has(opcore.Deeper) && !v.Has(0)
}

// SumOverCopies adds up g among the replicas that hold copies of its source,
// which varies along v.
func SumOverCopies(d ops.Dispatcher, g ops.Handle, v opcore.Varies) ops.Handle {
	if v == opcore.Nowhere {
		return ops.AllReduce(d, g, collectives.Sum)
	}
	if v.Has(opcore.Deeper) {
		for _, level := range namedLevels(v) {
			g = ops.AllReduce(d, g, collectives.Sum, level)
		}
	}
	return g
}
