package program

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const (
	// maxMergedBytes is the largest tensor that is worth two copies to save a round.
	maxMergedBytes = 128 << 10
	// maxMerged is how many all-reduces share a round.
	maxMerged = 64
)

var reshapeOp, concatOp, sliceOp = Builtin("Reshape"), Builtin("Concat"), Builtin("Slice")

// A batch names all-reduces that can share a round. None needs another's
// result, for each comes after as many small all-reduces as the rest do.
type batch struct {
	depth     int
	small     bool // false for all other steps of that depth, which come first
	dtype     tensor.DType
	op, level int
}

// appendMergingAllReduces appends a run of steps, all of whose other inputs are ready.
func (s *Source) appendMergingAllReduces(run []Step) {
	depths := map[int]int{}
	steps := map[batch][]Step{}
	var order []batch
	merges := false
	for _, step := range run {
		var b batch
		for _, v := range step.Inputs {
			b.depth = max(b.depth, depths[v])
		}
		after := b.depth
		if spec := s.Values[step.First].Spec; step.is("AllReduce") && work(spec, maxMergedBytes)*spec.DType.Size() <= maxMergedBytes {
			b = batch{b.depth, true, spec.DType, ops.Attr[int](step.Call.Attrs, "op"), levelOf(step.Call)}
			after++
		}
		for i := range step.Outputs {
			depths[step.First+i] = after
		}
		if steps[b] == nil {
			order = append(order, b)
		}
		steps[b] = append(steps[b], step)
		merges = merges || b.small && len(steps[b]) > 1
	}
	if !merges {
		s.Steps = append(s.Steps, run...)
		return
	}
	slices.SortStableFunc(order, func(a, b batch) int { return cmp.Compare(a.position(), b.position()) })
	for _, b := range order {
		for members := range slices.Chunk(steps[b], maxMerged) {
			if b.small && len(members) > 1 {
				s.appendMerged(members)
			} else {
				s.Steps = append(s.Steps, members...)
			}
		}
	}
}

func (b batch) position() int {
	if b.small {
		return 2*b.depth + 1
	}
	return 2 * b.depth
}

// appendMerged concatenates the inputs, reduces them at once, and cuts up the
// result. An element's sum does not depend on its position.
func (s *Source) appendMerged(members []Step) {
	node, dtype := members[0].Node, s.Values[members[0].First].DType
	vector := func(op *ops.Op, attrs ops.Attrs, length int, inputs ...int) int {
		v := s.Add(ops.Spec{DType: dtype, Shape: tensor.Shape{length}}, false)
		s.Steps = append(s.Steps, Step{Node: node, Number: members[0].Number, Call: ops.Call{Op: op, Attrs: attrs}, Inputs: inputs, First: v, Outputs: 1})
		return v
	}
	var pieces []int
	var labels []string
	var layout strings.Builder
	starts := []int{0}
	for i, m := range members {
		shape := s.Values[m.First].Shape
		length, _ := shape.Elements()
		pieces, starts = append(pieces, vector(reshapeOp, ops.NewAttrs("shape", []int{length}), length, m.Inputs...)), append(starts, starts[i]+length)
		fmt.Fprint(&layout, shape)
		labels = append(labels, m.labels...)
	}
	total := starts[len(members)]
	whole := vector(members[0].Call.Op, members[0].Call.Attrs, total, vector(concatOp, ops.NewAttrs("axis", 0), total, pieces...))
	round := &s.Steps[len(s.Steps)-1]
	round.layout, round.labels = " of "+layout.String(), labels
	for i, m := range members {
		m.Inputs = []int{vector(sliceOp, ops.NewAttrs("axis", 0, "start", starts[i], "end", starts[i+1]), starts[i+1]-starts[i], whole)}
		m.Call = ops.Call{Op: reshapeOp, Attrs: ops.NewAttrs("shape", s.Values[m.First].Shape)}
		s.Steps = append(s.Steps, m)
	}
}
