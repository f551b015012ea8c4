package program

import (
	"context"
	"slices"

	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// maxFolded is the most elements in an input or the output of a folded op.
const maxFolded = 1 << 14

var castOp = Builtin("Cast")

// Evaluate fills in the value of a call's output, if its inputs are known, no
// tensor has over limit elements, and every replica would get the same. It
// leaves an op that fails to do so when it runs.
func Evaluate(call ops.Call, inputs, outputs []ops.Spec, limit int) {
	traits := opsInside.Traits(call.Op)
	if !traits.Builtin || traits.Kind != opcore.Compute || traits.Check || traits.Leveled || traits.Varies != nil ||
		len(outputs) != 1 || outputs[0].Value != nil || work(outputs[0], limit) > limit ||
		slices.ContainsFunc(inputs, func(in ops.Spec) bool { return in.Value == nil || work(in, limit) > limit }) {
		return
	}
	r := opsInside.NewRunner()
	r.Begin(&ops.Call{Op: call.Op, Attrs: call.Attrs}, 0, 1)
	for _, in := range inputs {
		r.Add(in.Value)
	}
	if _, err := r.Infer(); err != nil {
		return
	}
	if values, err := r.Run(context.Background()); err == nil {
		outputs[0].Value = values[0]
	}
}

func (s *Source) fold() {
	standIn := make([]int, len(s.Values))
	for v := range standIn {
		standIn[v] = v
	}
	wasUsed, kept := s.usedLater(), s.Steps[:0]
	for _, step := range s.Steps {
		inputs := make([]ops.Spec, len(step.Inputs))
		for i, v := range step.Inputs {
			wasUsed[v], step.Inputs[i] = true, standIn[v]
			inputs[i] = s.Values[standIn[v]].Spec
		}
		out := &s.Values[step.First]
		if step.is("CastLike") {
			step.Call, step.Inputs, inputs = ops.Call{Op: castOp, Attrs: ops.NewAttrs("dtype", out.DType)}, step.Inputs[:1], inputs[:1]
		}
		outputs := []ops.Spec{out.Spec}
		Evaluate(step.Call, inputs, outputs, maxFolded)
		switch {
		case mustRun(&step):
			kept = append(kept, step)
		case outputs[0].Value != nil:
			*out = Value{outputs[0], true}
		case returnsInput(&step, inputs, out.Spec):
			standIn[step.First] = step.Inputs[0]
		default:
			kept = append(kept, step)
		}
	}
	for i, v := range s.Outputs {
		s.Outputs[i] = standIn[v]
	}
	s.Steps = kept
	s.dropOrphans(wasUsed)
}

// mustRun reports whether a step may be there for more than its value.
func mustRun(step *Step) bool {
	traits := step.traits()
	return !traits.Builtin || traits.Check || traits.Kind != opcore.Compute
}

func returnsInput(step *Step, inputs []ops.Spec, out ops.Spec) bool {
	switch {
	case step.is("Identity", "StopGradient"):
		return true
	case step.is("Cast"):
		return inputs[0].DType == out.DType
	case step.is("SumLike", "CheckGradient", "Reshape", "BroadcastTo"):
		return inputs[0].Known() && out.Known() && inputs[0].Shape.Equal(out.Shape)
	}
	return false
}

// dropOrphans removes the steps whose only users were folded away.
func (s *Source) dropOrphans(wasUsed []bool) {
	used := s.usedLater()
	orphan := func(step Step) bool { return wasUsed[step.First] && !used[step.First] && !mustRun(&step) }
	for _, step := range slices.Backward(s.Steps) {
		if !orphan(step) {
			for _, v := range step.Inputs {
				used[v] = true
			}
		}
	}
	s.Steps = slices.DeleteFunc(s.Steps, orphan)
}
