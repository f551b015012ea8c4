package optim_test

import (
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops/optim"
)

// Each file has a fit's state after three steps. Every later release must go on from
// it, so it never changes, and nor do the names and meanings of its tensors.
func TestStateInFormatVersion1StillResumes(t *testing.T) {
	for file, rule := range map[string]optim.Rule{
		"testdata/version1-sgd.safetensors":   optim.SGD{Momentum: 0.8},
		"testdata/version1-adamw.safetensors": optim.AdamW{Decay: 0.3},
	} {
		f := enginetest.New(t)
		c := optim.Config{Rule: rule, Rate: optim.Linear(0.1, 0.02, 4), Shard: true}
		m, params := newFit(f.SP)
		opt := must(optim.New(t.Context(), f.SP, params, c))
		f.OK(opt.Variables().Restore(t.Context(), f.SP, must(checkpoint.Load(t.Context(), file))))
		want := byHand{p: [3]float64{0.5, 0.5, 0.5}}
		for _, rate := range []float64{0.1, 0.08, 0.06} {
			want.step(c, rate)
		}
		f.Near("the fourth loss", opt.Step(f.SP, m.losses), want.step(c, 0.04))
		f.Near("w", m.w.Read(f.SP), want.p[:2]...)
		f.Near("b", m.b.Read(f.SP), want.p[2])
	}
}
