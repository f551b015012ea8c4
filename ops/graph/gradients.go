package graph

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/opapi"
)

// A tape undoes each move between devices by looking at where its handles are.
// Over a graph it cannot see that, and a gradient that left a parallel device
// would be counted the wrong number of times. This file refuses such graphs.

// gradientOp is the op that every gradient from a tape passes through.
var gradientOp = builtin("CheckGradient")

// checkGradients fails if a gradient depends on a node for which leaves holds.
func (f *Function) checkGradients(leaves func(n *Node) bool) error {
	feeds := make([]bool, f.values)
	for _, n := range slices.Backward(f.nodes) {
		if n.isParam() || n.op != gradientOp && !feeds[n.first] {
			continue
		}
		if leaves(n) {
			return errs.Invalid("a gradient that was traced depends on node %q, which takes a tensor off a parallel device: "+
				"call the function on a tape, or move that node out of it", n.name)
		}
		for _, in := range n.inputs {
			feeds[in.node.first] = true
		}
	}
	return nil
}

// movesComponents needs no Pack, whose gradient is an Unpack.
func movesComponents(n *Node) bool {
	return n.traits().Kind == opapi.Unpack || n.traits().Kind == opapi.Join
}
