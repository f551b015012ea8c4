package autodiff_test

import (
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// tracedGradients is gradients, from a function that was traced with the tape
// inside it. The parameters have only their types if vague is set.
func tracedGradients(f *fixture, d dispatcher, of autodiff.Func, vague bool, inputs ...*tensor.Tensor) []handle {
	f.Helper()
	var params []ops.Spec
	for _, in := range inputs {
		spec := ops.Spec{DType: in.DType(), UnknownRank: vague}
		if !vague {
			spec.Shape = in.Shape()
		}
		params = append(params, spec)
	}
	var all []handle
	function, err := graph.Trace("gradients", params, func(d dispatcher, args []handle) []handle {
		tape := autodiff.NewTape(d)
		tape.WatchShared(args...)
		target := of(tape, args)
		all = tape.Gradient(target, args...)
		return append(slices.DeleteFunc(slices.Clone(all), func(g handle) bool { return g == none }), target)
	})
	f.OK(err)
	results := function.Call(d, constants(d, inputs...)...)
	for i := range all {
		if all[i] != none {
			all[i], results = results[0], results[1:]
		}
	}
	return all
}

func TestKnownGradientsInATracedFunction(t *testing.T) {
	f := enginetest.New(t)
	for _, k := range knownGradients() {
		k.verify(f, tracedGradients(f, f.S, k.f, false, k.inputs...))
		k.verify(f, tracedGradients(f, f.SP, k.f, true, k.inputs...))
	}
}

func TestEveryGradientIsTheSameWhenTraced(t *testing.T) {
	testenv.Slow(t)
	f := enginetest.New(t)
	s := f.S.On(f.Parallel("CPU:0", "CPU:1", "CPU:2"))
	for name, uses := range (team{members: 3}).uses() {
		if slices.Contains([]string{"Pack", "Unpack", "Join", "Copy"}, name) {
			continue // a graph refuses a gradient that leaves a parallel device
		}
		if testenv.Quick() {
			uses = uses[:min(len(uses), 1)]
		}
		t.Run(name, func(t *testing.T) {
			f := &fixture{TB: t, S: f.S}
			for _, u := range uses {
				want := gradients(s, differing(u.f), constants(s, u.inputs()...)...)
				for _, vague := range []bool{false, true} {
					for i, got := range tracedGradients(f, s, differing(u.f), vague, u.inputs()...) {
						if (got == none) != (want[i] == none) {
							t.Errorf("shapes %v: gradient %d is %v, want %v", u.shapes, i, got, want[i])
						} else if got != none {
							near(f, got, 1e-12, floats(f, want[i])...)
						}
					}
				}
			}
		})
	}
}

func TestACustomGradientIsNeverLostInText(t *testing.T) {
	f := enginetest.New(t)
	function, err := graph.Trace("exp", []ops.Spec{{DType: tensor.Float32}}, func(d dispatcher, args []handle) []handle {
		return []handle{expPassingThrough(d, args[0])}
	})
	f.OK(err)
	f.Holds(gradients(f.S, func(d dispatcher, in []handle) handle { return function.Call(d, in...)[0] }, num(f.S, 1))[0], "1")
	if text, err := function.MarshalText(); err == nil {
		t.Errorf("the rule cannot be in the text, but that is no error:\n%s", text)
	} else {
		t.Log(err)
	}
}
