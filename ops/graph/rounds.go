package graph

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/internal/sharing"
)

// This file decides how the collectives of a call meet those of other processes.
// Unnamed ones meet by their order among the unnamed, and named ones by their key.
// A gradient's are sorted by what they belong to, and say that in their rounds.

func (n *Node) spansProcesses() bool { return opsInside.SpansProcesses(n.op, n.attrs) }

// key returns the key of a collective that spans processes, or else "".
func (n *Node) key() string {
	if !n.spansProcesses() {
		return ""
	}
	return sharing.KeyOf(n.attrs)
}

// summedSource returns the source whose gradient n adds up, if it does that. For
// WatchShared, the first release left no mark but an all-reduce, straight after
// the check of a gradient that had not been summed.
func (n *Node) summedSource() (source value, ok bool) {
	if n.op == sharing.Sum {
		return n.inputs[2], true
	}
	if n.op != allReduceOp || n.key() != "" || !n.spansProcesses() {
		return value{}, false
	}
	check := n.inputs[0].node
	if check.op != gradientOp || !strings.HasPrefix(ops.Attr[string](check.attrs, "text"), "source ") {
		return value{}, false
	}
	from := check.inputs[0].node
	return check.inputs[1], from.isParam() || from.op != sharing.Sum && from.op != allReduceOp && !from.traits().Retypes
}

var allReduceOp = builtin("AllReduce")

// keyOrDefault gives a key to the sums of a graph that was saved before they had one.
func (n *Node) keyOrDefault() string {
	key := sharing.KeyOf(n.attrs)
	if _, isSum := n.summedSource(); key == "" && isSum {
		return opcore.GradientKey(opcore.GradientSeries(""), opcore.SumLabel+"a tensor")
	}
	return key
}

// isNamed reports whether n is a collective that a user has named.
func (n *Node) isNamed() bool {
	_, _, isGradient := opcore.SplitGradientKey(n.key())
	return n.key() != "" && !isGradient
}

func (n *Node) isGradientRound() bool { return n.key() != "" && !n.isNamed() }

// stageOfNamed returns the last stage with a named collective that needs no round
// of a gradient. A program gives its outputs only when its rounds are over, and
// another process may need that collective before it can come to them.
func (p *planner) stageOfNamed(addresses []address) (stage int) {
	if !p.dryRun.Bound() || len(p.collectives.Keys) == 0 {
		return 0
	}
	later := make([]bool, p.values)
	for _, n := range p.ops {
		later[n.first] = n.isGradientRound() || slices.ContainsFunc(p.inputsOf(n), func(in value) bool { return later[in.node.first] })
		if n.isNamed() && !later[n.first] {
			stage = max(stage, addresses[n.first].stage)
		}
	}
	return stage
}

// findCollectives fills in what a call needs to know of f before it has a plan.
func (f *Function) findCollectives() {
	f.unnamed, f.naming = map[int]int{}, make([]bool, len(f.params))
	roots, allSeries := map[value]bool{}, map[string]bool{}
	for _, n := range f.nodes {
		if source, isSum := n.summedSource(); isSum {
			roots[source.root()] = true
		} else if n.op == sharing.PassMark {
			for _, in := range n.inputs {
				roots[in.root()] = true
			}
		} else if !n.spansProcesses() {
			continue
		}
		key := n.keyOrDefault()
		if series, _, isGradient := opcore.SplitGradientKey(key); isGradient {
			if n.op == sharing.PassMark {
				f.collectives.Gradients = append(f.collectives.Gradients, series)
			}
			allSeries[series] = true
		} else if key != "" {
			f.collectives.Keys = append(f.collectives.Keys, key)
		} else {
			f.unnamed[n.first] = f.collectives.Unnamed
			f.collectives.Unnamed++
		}
	}
	for series := range allSeries {
		if !slices.Contains(f.collectives.Gradients, series) { // its mark was cut out of the graph
			f.collectives.Gradients = append(f.collectives.Gradients, series)
		}
	}
	slices.Sort(f.collectives.Gradients)
	for i, p := range f.params {
		f.naming[i] = roots[p]
	}
}

// A gradientRound is a round of a traced gradient, in a plan.
type gradientRound struct {
	stage  int
	labels []string
	// first is the first label of the first such round in the same step.
	first string
	// Where its number and its layout go.
	step, index int
	inProgram   *dispatch.Round
}

// maxLayout is how many bytes a round spends on its labels. A hash covers the rest.
const maxLayout = 1024

// numberGradientRounds makes the gradients' rounds meet in an order that does not
// depend on that of tracing. Each describes itself, the one after it and, by a
// hash, those before it. So the first round in which processes differ fails and
// says how, and none waits for a round that another does not have.
func (p *planner) numberGradientRounds() {
	rounds := p.gradientRounds
	slices.SortStableFunc(rounds, func(a, b gradientRound) int { return cmp.Or(a.stage-b.stage, cmp.Compare(a.first, b.first)) })
	before := fnv.New32a()
	for i, r := range rounds {
		layout := " as " + strings.Join(r.labels, ", ")
		if i == 0 {
			layout += p.passes
		} else {
			layout += fmt.Sprintf(", after rounds %08x", before.Sum32())
		}
		if i+1 < len(rounds) {
			layout += ", and next " + rounds[i+1].labels[0]
		}
		if before.Write([]byte(layout)); len(layout) > maxLayout {
			layout = fmt.Sprintf("%s... (%08x)", strings.ToValidUTF8(layout[:maxLayout], ""), before.Sum32())
		}

		id, step := dispatch.RoundID{Gradient: true, Number: i}, &p.result.Steps[r.step]
		if step.Rounds[r.index] = id; r.inProgram == nil {
			step.Layout = layout
		} else {
			r.inProgram.ID = id
			r.inProgram.Traits.Layout += layout
		}
	}
}
