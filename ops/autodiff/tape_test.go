package autodiff_test

import (
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/autodiff"
	"github.com/troupe-engine/troupe/tensor"
)

var num, vec, nums = enginetest.Num, enginetest.Vec, enginetest.Nums

func watching(d dispatcher, sources ...handle) *autodiff.Tape {
	tape := autodiff.NewTape(d)
	tape.Watch(sources...)
	return tape
}

func TestATapeAnswersOnceUnlessPersistent(t *testing.T) {
	f := enginetest.New(t)
	x := num(f.S, 3)
	once := watching(f.S, x)
	y := ops.Square(once, x)
	f.Holds(once.Gradient(y, x)[0], "6")
	f.Fails(once.Gradient(y, x)[0], troupe.ErrFailedPrecondition, "Persistent")
	f.Holds(ops.Neg(once, y), "-9")

	tape := autodiff.NewTape(f.S, autodiff.Persistent())
	tape.Watch(x)
	y = ops.Square(tape, x)
	f.Holds(tape.Gradient(y, x)[0], "6")
	z := ops.Square(tape, y)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			g := tape.Gradient(ops.Identity(tape, z), y, x, y)
			f.Holds(g[0], "18")
			f.Holds(g[1], "108")
			f.Holds(g[2], "18")
		})
	}
	wg.Wait()
}

func TestNestedTapesGiveHigherDerivatives(t *testing.T) {
	f := enginetest.New(t)
	x := num(f.S, 2)
	third := watching(f.S, x)
	second := watching(third, x)
	first := watching(second, x)
	g := ops.Square(first, ops.Square(first, x))
	for i, tape := range []*autodiff.Tape{first, second, third} {
		g = tape.Gradient(g, x)[0]
		f.Holds(g, []string{"32", "48", "48"}[i])
	}
}

func TestVariables(t *testing.T) {
	enginetest.BothModes(t, func(f *fixture) {
		v, unread := ops.NewVariable(f.S.On("CPU:1"), tensor.Float32, 2), ops.NewVariable(f.S, tensor.Float32)
		v.Assign(f.S, vec(f.S, 1, 2))
		tape := watching(f.S, v.Handle(), unread.Handle())
		y := ops.Mul(tape, v.Read(tape), v.Read(tape))
		y = ops.Add(tape, y, v.AssignSub(tape, vec(tape, 5, 5))) // the reads keep the values they saw
		g := tape.Gradient(y, v.Handle(), unread.Handle())
		f.Holds(g[0], "[3 5]")
		f.On(g[0], "CPU:1")
		if g[1] != none {
			f.Errorf("an unread variable has the gradient %v", g[1])
		}
	})
}

func TestMistakesAreErrors(t *testing.T) {
	f := enginetest.New(t)
	x, whole := num(f.S, 3), ops.Scalar(f.S, int32(3))
	for text, attempt := range map[string]func(tape *autodiff.Tape) handle{
		"source 1 is not on the tape": func(tape *autodiff.Tape) handle { return tape.Gradient(x, x, num(tape, 1))[0] },
		"source 0 is not on the tape": func(tape *autodiff.Tape) handle { return tape.Gradient(x, none)[0] },
		"the target is the zero":      func(tape *autodiff.Tape) handle { return tape.Gradient(none, x)[0] },
		"floating-point":              func(tape *autodiff.Tape) handle { return tape.Gradient(ops.Neg(tape, whole), whole)[0] },
		"do not broadcast": func(tape *autodiff.Tape) handle {
			return tape.Gradient(ops.AddN(tape, x, vec(tape, 1, 2), vec(tape, 1, 2, 3)), x)[0]
		},
		"9 is not an option": func(tape *autodiff.Tape) handle { return tape.Gradient(ops.Neg(tape, ops.MatMul(tape, x, x, 9)), x)[0] },
		"NoSuch:0":           func(tape *autodiff.Tape) handle { return tape.Gradient(ops.Neg(ops.On(tape, "NoSuch:0"), x), x)[0] },
		"the dispatcher is nil": func(*autodiff.Tape) handle {
			var tape *autodiff.Tape
			tape.Watch(x)
			f.Fails(ops.Neg(autodiff.NewTape(nil), x), troupe.ErrInvalidArgument)
			return tape.Gradient(x, x)[0]
		},
	} {
		f.Fails(attempt(watching(f.S, x, whole, none)), troupe.ErrInvalidArgument, text)
	}
}

// identity defines an op that returns its n inputs.
func identity(name string, n int, change func(*ops.Def)) *ops.Op {
	def := ops.Def{
		Name: name, Inputs: n, Outputs: n, Attrs: ops.NewAttrs("mode", "plain"),
		Shape: func(c *ops.ShapeContext) error {
			for i := range n {
				c.SetOutput(i, c.Input(i))
			}
			return nil
		},
		Kernel: func(k *ops.KernelContext) error {
			for i := range n {
				k.SetOutput(i, k.Input(i))
			}
			return nil
		},
	}
	change(&def)
	return must(ops.NewOp(def))
}

func passThrough(_ dispatcher, b ops.Backward) []handle { return b.Upstream }

func through(d dispatcher, op *ops.Op, attrs ops.Attrs) handle {
	return gradients(d, func(d dispatcher, in []handle) handle { return ops.Apply(d, op, attrs, in...)[0] }, num(d, 3))[0]
}

func TestAnUnusedOutputGivesNoGradient(t *testing.T) {
	f := enginetest.New(t)
	pair := identity("Pair", 2, func(def *ops.Def) { def.Gradient = passThrough })
	g := gradients(f.S, func(d dispatcher, in []handle) handle { return ops.Apply(d, pair, ops.Attrs{}, in...)[1] }, num(f.S, 1), num(f.S, 2))
	if f.Holds(g[1], "1"); g[0] != none {
		t.Errorf("the first input has the gradient %v", g[0])
	}
}

func TestAUsersOpGetsItsRuleOnce(t *testing.T) {
	f := enginetest.New(t)
	op := identity("Mine", 1, func(*ops.Def) {})
	f.Fails(through(f.S, op, ops.Attrs{}), troupe.ErrNotFound, `"Mine"`, "NoGradient")
	f.Is(ops.RegisterGradient(op, nil), troupe.ErrInvalidArgument, `"Mine"`, "NoGradient")
	f.OK(ops.RegisterGradient(op, func(d dispatcher, b ops.Backward) []handle {
		return []handle{num(d, float32(len(ops.Attr[string](b.Attrs, "mode"))))}
	}))
	f.Holds(through(f.S, op, ops.Attrs{}), "5")
	f.Holds(through(f.S, op, ops.NewAttrs("mode", "reversed")), "8")
	for _, taken := range []*ops.Op{op, must(ops.Lookup("Exp")), must(ops.Lookup("Floor"))} {
		f.Is(ops.RegisterGradient(taken, passThrough), troupe.ErrAlreadyExists, taken.Name())
	}
}

func TestAnOpOffThePathNeedsNoRule(t *testing.T) {
	f := enginetest.New(t)
	ruleless, constant := identity("Ruleless", 1, func(*ops.Def) {}), identity("Constant", 1, func(def *ops.Def) { def.NoGradient = true })
	x, other := num(f.S, 3), num(f.S, 5)
	tape := watching(f.S, x, other)
	ops.Apply(tape, ruleless, ops.Attrs{}, x)
	y := ops.Mul(tape, ops.Apply(tape, constant, ops.Attrs{}, x)[0], ops.Apply(tape, ruleless, ops.Attrs{}, other)[0])
	f.Holds(tape.Gradient(ops.Mul(tape, x, y), x)[0], "15")
}

func TestABadRuleFailsOnlyItsGradients(t *testing.T) {
	f := enginetest.New(t)
	for _, c := range []struct {
		rule ops.Gradient
		kind error
		text string
	}{
		{nil, troupe.ErrInvalidArgument, "StopGradient"},
		{func(dispatcher, ops.Backward) []handle { return nil }, troupe.ErrInvalidArgument, "0 handles for 1 inputs"},
		{func(d dispatcher, _ ops.Backward) []handle { return []handle{vec(d, 1, 2)} }, troupe.ErrInvalidArgument, "float32[2]"},
		{func(d dispatcher, _ ops.Backward) []handle { return []handle{ops.Scalar(d, 1.0)} }, troupe.ErrInvalidArgument, "float64"},
		{func(dispatcher, ops.Backward) []handle { panic("oops") }, troupe.ErrInternal, "oops"},
	} {
		g := gradients(f.S, func(d dispatcher, in []handle) handle {
			return ops.Add(d, ops.CustomGradient(d, "Mine", c.rule, ops.Exp(d, in[0]), in[0]), in[1])
		}, num(f.S, 1), num(f.S, 2))
		f.Fails(g[0], c.kind, "Mine", c.text)
		f.Holds(g[1], "1")
	}
}

// A counter counts ops, and the deepest stack on which one was issued.
type counter struct {
	next       dispatcher
	ops, depth int
}

func (c *counter) Dispatch(call ops.Call) []handle {
	if c.ops++; c.ops%1000 == 0 {
		c.depth = max(c.depth, len(debug.Stack()))
	}
	return c.next.Dispatch(call)
}

func TestALongChainCostsInProportionToItsLength(t *testing.T) {
	testenv.Slow(t)
	f := enginetest.New(t)
	cost := func(n int) (c *counter, bytes uint64) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		c = &counter{next: f.S}
		g := gradients(c, func(d dispatcher, in []handle) handle {
			y := in[0]
			for range n / 2 {
				y = ops.Identity(d, ops.Add(d, y, in[0]))
			}
			return y
		}, num(f.S, 1))[0]
		near(f, g, 0, float64(n/2+1))
		runtime.ReadMemStats(&after)
		return c, after.TotalAlloc - before.TotalAlloc
	}
	length := 100_000
	if testenv.Race {
		length = 10_000
	}
	short, shortBytes := cost(length / 10)
	long, longBytes := cost(length)
	if long.ops > 10*short.ops || longBytes > 15*shortBytes || long.depth > 2*short.depth {
		t.Errorf("ten times the chain took %d ops for %d, %d bytes for %d, and a stack of %d for %d",
			long.ops, short.ops, longBytes, shortBytes, long.depth, short.depth)
	}
}

func TestOnlyWantedGradientsAreComputed(t *testing.T) {
	f := enginetest.New(t)
	x, w := enginetest.M(f.S), enginetest.M(f.S)
	products := 0
	tape := watching(dispatchFunc(func(call ops.Call) []handle {
		if call.Op.Name() == "MatMul" {
			products++
		}
		return f.S.Dispatch(call)
	}), x, w)
	f.Holds(tape.Gradient(ops.MatMul(tape, x, w), w)[0], "[[4 4] [6 6]]")
	if products != 2 {
		t.Errorf("%d products were issued, want one forward and one back", products)
	}
}

type dispatchFunc func(ops.Call) []handle

func (f dispatchFunc) Dispatch(call ops.Call) []handle { return f(call) }
