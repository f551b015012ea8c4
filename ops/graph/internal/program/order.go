package program

import (
	"cmp"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// A program waits in each round before it goes on, so all processes must come to
// their rounds in one order, whatever the order in which they traced a gradient.

// GradientLabel returns what a collective that a tape issued belongs to, if it
// spans processes. For any other op it returns "".
func GradientLabel(op *ops.Op, attrs ops.Attrs) string {
	if !opsInside.SpansProcesses(op, attrs) {
		return ""
	}
	series, label, _ := opcore.SplitGradientKey(ops.Attr[string](attrs, opcore.KeyAttr))
	return label + opcore.OnTape(series)
}

// A phase is a run of steps, and phases compare as their numbers do. The first
// counts the batches of sources' sums before it, and the second the batches of
// other gradient rounds since the last of those. The third is 1 in such a batch.
type phase [3]int

// afterBackward is the second number of a batch of sums, which waits for all the
// other gradient rounds that can run.
const afterBackward = 1 << 30

func comparePhases(a, b phase) int { return slices.Compare(a[:], b[:]) }

// phases cuts the steps into runs. A gradient's rounds come as late as they can,
// in runs of their own, sorted by label. Other steps keep their order.
func (s *Source) phases() (runs [][]Step) {
	ready := make([]phase, len(s.Values))
	steps := map[phase][]Step{}
	var order []phase
	for _, step := range s.Steps {
		var at phase
		for _, v := range step.Inputs {
			if comparePhases(ready[v], at) > 0 {
				at = ready[v]
			}
		}
		after := at
		if label := GradientLabel(step.Call.Op, step.Call.Attrs); label != "" {
			if step.labels = []string{label}; strings.HasPrefix(label, opcore.SumLabel) {
				at, after = phase{at[0], afterBackward, 1}, phase{at[0] + 1}
			} else {
				at, after = phase{at[0], at[1], 1}, phase{at[0], at[1] + 1}
			}
		}
		for i := range step.Outputs {
			ready[step.First+i] = after
		}
		if steps[at] == nil {
			order = append(order, at)
		}
		steps[at] = append(steps[at], step)
	}
	slices.SortFunc(order, comparePhases)
	for _, at := range order {
		if at[2] == 1 {
			slices.SortStableFunc(steps[at], func(a, b Step) int { return cmp.Compare(a.labels[0], b.labels[0]) })
		}
		runs = append(runs, steps[at])
	}
	return runs
}
