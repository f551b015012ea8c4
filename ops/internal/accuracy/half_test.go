package accuracy

import (
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// A tape cannot wait to learn a type, so it must tell from how a float16 was made
// that its gradient needs widening. Rules of the user's still see only float16s.
func TestAFloat16IsWidenedHoweverItWasMade(t *testing.T) {
	f := enginetest.New(t)
	// Mul refuses an upstream gradient of another type.
	rule := func(d dispatcher, b ops.Backward) []handle {
		return []handle{ops.Mul(d, b.Upstream[0], ops.OnesLike(d, b.Inputs[0]))}
	}
	identity, err := ops.Lookup("Identity")
	f.OK(err)
	def := identity.Def()
	def.Name, def.Gradient = "Own", rule
	own, err := ops.NewOp(def)
	f.OK(err)

	div, err := ops.Lookup("Div")
	f.OK(err)
	quotient := func(d dispatcher, b handle) handle { return ops.Div(d, constant(d, 10000, b), b) }
	function, err := graph.Trace("quotient", []ops.Spec{{DType: tensor.Float16, UnknownRank: true}}, func(d dispatcher, x []handle) []handle {
		return []handle{quotient(d, x[0])}
	})
	f.OK(err)
	text, err := function.MarshalText()
	f.OK(err)
	loaded, err := graph.ParseFunction(text)
	f.OK(err)

	for name, of := range map[string]func(d dispatcher, b handle) handle{
		"an op of the user's": func(d dispatcher, b handle) handle { return quotient(d, ops.Apply(d, own, ops.Attrs{}, b)[0]) },
		"a custom gradient": func(d dispatcher, b handle) handle {
			return ops.CustomGradient(d, "Same", rule, quotient(d, b), quotient(d, b))
		},
		"a function":        func(d dispatcher, b handle) handle { return function.Call(d, b)[0] },
		"a loaded function": func(d dispatcher, b handle) handle { return loaded.Call(d, b)[0] },
		"a cast": func(d dispatcher, b handle) handle {
			return quotient(d, ops.Cast(d, ops.Cast(d, b, tensor.Float64), tensor.Float16))
		},
		"a built-in rule that the user calls": func(d dispatcher, b handle) handle {
			a := constant(d, 10000, b)
			return ops.CustomGradient(d, "Div", div.Def().Gradient, ops.Div(d, a, b), a, b)
		},
	} {
		for _, w := range allWays(f) {
			call := w.prepare(differentiated(func(d dispatcher, x []handle) handle { return of(d, x[0]) }), tensor.Float16, tensor.Float16)
			g := call(w.d, []handle{w.put([]float64{100}, tensor.Float16), w.put([]float64{1024}, tensor.Float16)})[1]
			w.expect(name, g, -1024)
			if got, _ := g.DType(t.Context()); got != tensor.Float16 {
				t.Errorf("%s, %v: the gradient is a %v", name, w, got)
			}
		}
	}
}

// The second derivative of 10000/b is 20000/b³, and 4096 times 20000 is beyond float16.
func TestASecondDerivativeOfFloat16s(t *testing.T) {
	first := func(d dispatcher, x []handle) handle {
		tape := autodiff.NewTape(d)
		tape.Watch(x[0])
		return tape.Gradient(ops.Div(tape, constant(tape, 10000, x[0]), x[0]), x[0])[0]
	}
	for _, w := range allWays(enginetest.New(t)) {
		call := w.prepare(differentiated(first), tensor.Float16, tensor.Float16)
		w.expect("the second derivative", call(w.d, []handle{w.put([]float64{32}, tensor.Float16), w.put([]float64{4096}, tensor.Float16)})[1], 2500)
	}
}
