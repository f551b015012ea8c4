package ops

import (
	"fmt"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// A RandomOption changes a random fill.
type RandomOption uint64

// PerReplica gives each replica values of its own. Replica 0 keeps those that
// all would have had without it.
const PerReplica RandomOption = 1

type randomFill func(out loops.Array, seed, stream uint64)

// randomOp defines a fill whose seed is an attribute.
func randomOp(name string, c cost, fill randomFill) *Op {
	return defineRandom(c, Def{
		Name:   name,
		Attrs:  NewAttrs("dtype", tensor.Float32, "shape", []int(nil), "seed", uint64(0), "per_replica", false),
		Shape:  randomShape,
		Kernel: func(k *KernelContext) error { return fill.run(k, Attr[uint64](k.Attrs(), "seed")) },
	})
}

// randomAtOp defines a fill whose inputs are a seed and a step.
func randomAtOp(name string, c cost, fill randomFill) *Op {
	return defineRandom(c, Def{
		Name:   enginePrefix + name,
		Inputs: 2,
		Attrs:  NewAttrs("dtype", tensor.Float32, "shape", []int(nil), "per_replica", false),
		Shape: func(c *ShapeContext) error {
			if err := checkSeedAndStep(c.inputs); err != nil {
				return err
			}
			return randomShape(c)
		},
		Kernel: func(k *KernelContext) error { return fill.run(k, loops.SeedAt(wordOf(k.array(0)), wordOf(k.array(1)))) },
	})
}

func checkSeedAndStep(inputs []Spec) error {
	for i, role := range []string{"seed", "step"} {
		if in := inputs[i]; integerTypes.require(in) != nil || len(in.Shape) > 0 {
			return fmt.Errorf("the %s must be an integer scalar, not %v", role, in)
		}
	}
	return nil
}

func defineRandom(c cost, def Def) *Op {
	def.NoGradient = true
	op := builtin(c, def)
	op.traits.Varies = variesIfPerReplica
	return op
}

func variesIfPerReplica(attrs any, inputs opcore.Varies) opcore.Varies {
	if Attr[bool](attrs.(Attrs), "per_replica") {
		return opcore.Everywhere
	}
	return inputs
}

func randomShape(c *ShapeContext) error {
	out := Spec{DType: Attr[tensor.DType](c.attrs, "dtype"), Shape: c.attrs.ints("shape")}
	if _, err := out.Shape.Elements(); err != nil {
		return err
	}
	c.outputs[0] = out
	return floatTypes.require(out)
}

func (fill randomFill) run(k *KernelContext, seed uint64) error {
	var stream uint64
	if Attr[bool](k.Attrs(), "per_replica") {
		stream = uint64(k.Replica())
	}
	fill(k.result(), seed, stream)
	return nil
}

// wordOf converts an integer scalar as Go's uint64(x) does.
func wordOf(x loops.Array) uint64 {
	var word [1]uint64
	loops.Cast(nil, loops.Array{Type: elem.Uint64, Data: elem.Bytes(word[:])}, x)
	return word[0]
}

// applyRandom adds the options to attrs, which are names and values in turn.
func applyRandom(d Dispatcher, op *Op, opts []RandomOption, inputs []Handle, attrs ...any) Handle {
	for _, opt := range opts {
		if opt != PerReplica {
			return fail(d, errs.Invalid("%s: %d is not an option", op.Name(), opt))
		}
	}
	return apply(d, op, NewAttrs(append(attrs, "per_replica", len(opts) > 0)...), inputs...)
}

var (
	randomUniformOp   = randomOp("RandomUniform", perElement(8), loops.Uniform)
	randomUniformAtOp = randomAtOp("RandomUniformAt", perElement(8), loops.Uniform)
	randomNormalOp    = randomOp("RandomNormal", perElement(40), loops.Normal)
	randomNormalAtOp  = randomAtOp("RandomNormalAt", perElement(40), loops.Normal)
)

// RandomUniform returns floats drawn evenly from [0, 1). They depend only on the
// arguments: every call, replica and CPU gives the same, so use a new seed for
// new values. They are not fit for secrets.
//
// A traced function keeps the seed that it was traced with. To draw new values in
// each call, use [RandomUniformAt].
func RandomUniform(d Dispatcher, t tensor.DType, shape tensor.Shape, seed uint64, opts ...RandomOption) Handle {
	return applyRandom(d, randomUniformOp, opts, nil, "dtype", t, "shape", shape, "seed", seed)
}

// RandomUniformAt is [RandomUniform] with a seed and a step that are handles, such
// as a function's argument or the value of a counter. Both are scalars of any
// integer type. Each pair gives values of its own, and step 0 gives those of
// RandomUniform with that seed.
func RandomUniformAt(d Dispatcher, t tensor.DType, shape tensor.Shape, seed, step Handle, opts ...RandomOption) Handle {
	return applyRandom(d, randomUniformAtOp, opts, []Handle{seed, step}, "dtype", t, "shape", shape)
}

// RandomNormal is [RandomUniform] for the normal distribution of mean 0 and
// variance 1.
func RandomNormal(d Dispatcher, t tensor.DType, shape tensor.Shape, seed uint64, opts ...RandomOption) Handle {
	return applyRandom(d, randomNormalOp, opts, nil, "dtype", t, "shape", shape, "seed", seed)
}

// RandomNormalAt is [RandomNormal] with a seed and a step that are handles, as in
// [RandomUniformAt].
func RandomNormalAt(d Dispatcher, t tensor.DType, shape tensor.Shape, seed, step Handle, opts ...RandomOption) Handle {
	return applyRandom(d, randomNormalAtOp, opts, []Handle{seed, step}, "dtype", t, "shape", shape)
}
