package nn_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/nn"
	"github.com/troupe-engine/troupe/tensor"
)

func weights(data ...float32) nn.Option {
	return nn.WeightInit(func(d ops.Dispatcher, shape tensor.Shape, _ uint64) ops.Handle {
		return enginetest.Floats(d, data, shape...)
	})
}

func TestLayersGiveKnownValues(t *testing.T) {
	f := enginetest.New(t)
	s := f.SP
	p := nn.NewParams(s, 1)
	x := enginetest.Floats(s, []float32{1, 2, 6}, 1, 3)

	linear := nn.NewLinear(p.In("linear"), 3, 2, weights(1, 0, -1, 2, 3, 4))
	linear.Bias.Assign(s, enginetest.Vec(s, 10, 20))
	f.Near("Linear", linear.Apply(s, x), 5, 52)
	f.Near("Linear of a batch", linear.Apply(s, ops.BroadcastTo(s, x, 2, 1, 3)), 5, 52, 5, 52)
	f.Near("Linear with no bias", nn.NewLinear(p.In("plain"), 3, 1, weights(1, 1, 1), nn.NoBias(), nn.Option{}).Apply(s, x), 9)

	table := nn.NewEmbedding(p.In("table"), 3, 2, weights(1, 2, 3, 4, 5, 6))
	f.Near("Embedding", table.Apply(s, ops.Const(s, tensor.Vector([]int32{2, 0}))), 5, 6, 1, 2)
	f.Fails(table.Apply(s, ops.Scalar(s, int32(3))), troupe.ErrInvalidArgument, "(at nn_test.go:")

	spread, rms := math.Sqrt(14.0/3+1e-5), math.Sqrt(41.0/3+1e-5)
	norm := nn.NewLayerNorm(p.In("norm"), 3, weights(1, 2, 3))
	norm.Bias.Assign(s, enginetest.Vec(s, 0, 0, 1))
	f.Near("LayerNorm", norm.Apply(s, x), -2/spread, -2/spread, 9/spread+1)
	f.Near("LayerNorm with no bias", nn.NewLayerNorm(p.In("bare"), 3, nn.NoBias()).Apply(s, x), -2/spread, -1/spread, 3/spread)
	f.Near("RMSNorm", nn.NewRMSNorm(p.In("rms"), 3).Apply(s, x), 1/rms, 2/rms, 6/rms)

	conv := nn.NewConv2D(p.In("conv"), 2, 2, [2]int{1, 2}, ops.Convolution{Groups: 2}, weights(1, 1, 1, -1))
	conv.Bias.Assign(s, enginetest.Vec(s, 10, 20))
	f.Near("Conv2D", conv.Apply(s, enginetest.Floats(s, []float32{1, 2, 4, 8, 16, 32}, 1, 2, 1, 3)), 13, 16, 12, 4)

	// Checkpoints hold these names, so they never change.
	want := []string{"bare.weight", "conv.bias", "conv.weight", "linear.bias", "linear.weight", "norm.bias", "norm.weight", "plain.weight", "rms.weight", "table.weight"}
	if names := slices.Sorted(maps.Keys(p.Variables())); !slices.Equal(names, want) || len(p.In("linear").Variables()) != 2 {
		t.Errorf("the names are %q, want %q; the linear layer has %v", names, want, p.In("linear").Variables())
	}
}

func TestFirstValuesDependOnTheSeedAndTheName(t *testing.T) {
	f := enginetest.New(t)
	draw := func(seed uint64, names ...string) []float64 {
		p := nn.NewParams(f.S, seed)
		for _, name := range names {
			p.New(name, nn.Normal(1), 4)
		}
		return f.Float64s(p.Variables()[names[len(names)-1]].Read(f.S))
	}
	if a := draw(1, "a"); !slices.Equal(a, draw(1, "b", "a")) || slices.Equal(a, draw(2, "a")) || slices.Equal(a, draw(1, "b")) {
		t.Error("only the seed and the name must matter, and both must")
	}

	p := nn.NewParams(f.S, 1)
	for name, c := range map[string]struct {
		v                  ops.Variable
		deviation, largest float64
	}{
		"Normal":  {p.New("normal", nn.Normal(3), 4096), 3, 18},
		"Linear":  {nn.NewLinear(p.In("linear"), 64, 64).Weight, 0.125 / math.Sqrt(3), 0.125},
		"Conv2D":  {nn.NewConv2D(p.In("conv"), 4, 256, [2]int{2, 2}, ops.Convolution{}).Weight, 0.25 / math.Sqrt(3), 0.25},
		"Uniform": {p.New("uniform", nn.Uniform(2), 4096), 2 / math.Sqrt(3), 2},
	} {
		var sum, squares, largest float64
		for _, v := range f.Float64s(c.v.Read(f.S)) {
			sum, squares, largest = sum+v/4096, squares+v*v/4096, max(largest, math.Abs(v))
		}
		if math.Abs(sum) > c.deviation/10 || math.Abs(math.Sqrt(squares)/c.deviation-1) > 0.05 || largest > c.largest {
			t.Errorf("%s has the mean %v, the deviation %v, and reaches %v", name, sum, math.Sqrt(squares), largest)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	f := enginetest.New(t)
	p := nn.NewParams(f.S, 1).In("a").In("").In("b")
	nn.NewLinear(p, 2, 2)
	f.Fails(nn.NewLinear(p, 2, 2).Apply(f.S, enginetest.M(f.S)), troupe.ErrAlreadyExists, `"a.b.weight"`, "Params.In")
	_, err := p.Variables().Capture(t.Context(), f.S, 0)
	f.Is(err, troupe.ErrAlreadyExists)
	for text, v := range map[string]ops.Variable{
		"name is empty":     p.New("", nn.Constant(0)),
		"Init is nil":       p.New("c", nil),
		"negative length":   nn.NewLinear(p.In("d"), -1, 2).Weight,
		"axis":              p.NewSharded("e", nn.Constant(0), tensor.Shape{2}, 1),
		"dispatcher is nil": nn.NewRMSNorm(nil, 2).Weight,
		"zero Handle":       nn.Linear{}.Weight,
	} {
		f.Fails(v.Read(f.S), troupe.ErrInvalidArgument, text)
	}

	s := f.Stream(t.Context())
	nn.NewParams(s, 1).New("misfit", func(d ops.Dispatcher, _ tensor.Shape, _ uint64) ops.Handle { return enginetest.M(d) }, 3)
	f.Is(s.Sync(t.Context()), troupe.ErrInvalidArgument, "holds float32[3]")
}
