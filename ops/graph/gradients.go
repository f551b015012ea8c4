package graph

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

// A tape undoes each move between devices by looking at where its handles are.
// Over a graph it cannot see that, and a gradient that left a parallel device
// would be counted the wrong number of times. This file refuses such graphs.

// gradientOp is the op that every gradient from a tape passes through.
var gradientOp = builtin("CheckGradient")

// feedsGradient tells, at a node's first number, whether a gradient depends on it.
func (f *Function) feedsGradient() []bool {
	feeds := make([]bool, f.values)
	for _, n := range slices.Backward(f.nodes) {
		if feeds[n.first] = feeds[n.first] || n.op == gradientOp; feeds[n.first] {
			for _, in := range n.inputs {
				feeds[in.node.first] = true
			}
		}
	}
	return feeds
}

// checkGradients fails if a gradient depends on a node for which leaves holds.
func (f *Function) checkGradients(leaves func(n *Node) bool) error {
	feeds := f.feedsGradient()
	for _, n := range slices.Backward(f.nodes) {
		if !n.isParam() && feeds[n.first] && leaves(n) {
			return errLeaves(n)
		}
	}
	return nil
}

func errLeaves(n *Node) error {
	return errs.Invalid("a gradient that was traced depends on node %q, which takes a tensor off a parallel device: "+
		"trace without the tape and call the function on a tape, or move that node out of it", n.name)
}

// leftParallel is planner.leavesParallel for a node that has been inlined.
func (r replay) leftParallel(n *Node) bool {
	here := r[n.first].Device()
	return here != "" && !sharing.IsTraced(r[n.first]) && n.traits().Kind != opcore.Pack && slices.ContainsFunc(n.inputs, func(in value) bool {
		from := r[in.number()].Device()
		return from != here && opcore.IsParallel(from)
	})
}

// movesComponents needs no Pack, whose gradient is an Unpack.
func movesComponents(n *Node) bool {
	return n.traits().Kind == opcore.Unpack || n.traits().Kind == opcore.Join
}

// replicaOps are the ops, besides collectives, whose results depend on the
// replicas that they run on.
var replicaOps = []*ops.Op{builtin("ReplicaIndex"), builtin("ReplicaCount"), builtin("ReplicaRows"), builtin("Split")}

// A venue is where a gradient's collectives and replicaOps run if they name no
// device. A rule's ops must see the replicas of the op that they differentiate,
// but in an unplaced call each follows its own inputs, and some have none.
type venue struct {
	first  *Node
	device string
}

// admit takes a node that a gradient depends on, and the device that it got.
func (v *venue) admit(n *Node, device string) error {
	if n.device != "" || device == "" || n.traits().Kind != opcore.Collective && !slices.Contains(replicaOps, n.op) {
		return nil
	}
	if v.first == nil {
		v.first, v.device = n, device
	}
	if device != v.device {
		return errs.Invalid("a gradient that was traced depends on node %q, on %s, which sees other replicas than node %q, on %s: "+
			"place the call on the parallel device, or trace without the tape and call the function on a tape", n.name, device, v.first.name, v.device)
	}
	return nil
}

func (p *planner) checkVenue() error {
	var v venue
	feeds := p.feedsGradient()
	for _, n := range p.nodes {
		if n.isParam() || !feeds[n.first] {
			continue
		}
		if d := p.holder(value{n, 0}); d != nil {
			if err := v.admit(n, d.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkInlined makes the planner's checks on a node that a gradient depends on.
func (r replay) checkInlined(n *Node, v *venue) error {
	if r.leftParallel(n) {
		return errLeaves(n)
	}
	if sharing.IsTraced(r[n.first]) {
		return nil // the other graph's call will tell
	}
	return v.admit(n, r[n.first].Device())
}
