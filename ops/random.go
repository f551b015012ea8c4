package ops

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// A RandomOption changes a random fill.
type RandomOption uint64

// PerReplica gives each replica values of its own. Replica 0 keeps those that
// all would have had without it.
const PerReplica RandomOption = 1

func randomDef(name string, fill func(out loops.Array, seed, stream uint64)) Def {
	return Def{
		Name:  name,
		Attrs: NewAttrs("dtype", tensor.Float32, "shape", []int(nil), "seed", uint64(0), "per_replica", false),
		Shape: func(c *ShapeContext) error {
			out := Spec{DType: Attr[tensor.DType](c.attrs, "dtype"), Shape: c.attrs.ints("shape")}
			if _, err := out.Shape.Elements(); err != nil {
				return err
			}
			c.outputs[0] = out
			return floatTypes.require(out)
		},
		Kernel: func(k *KernelContext) error {
			var stream uint64
			if Attr[bool](k.Attrs(), "per_replica") {
				stream = uint64(k.Replica())
			}
			fill(k.result(), Attr[uint64](k.Attrs(), "seed"), stream)
			return nil
		},
	}
}

func applyRandom(d Dispatcher, op *Op, t tensor.DType, shape tensor.Shape, seed uint64, opts []RandomOption) Handle {
	for _, opt := range opts {
		if opt != PerReplica {
			return fail(d, errs.Invalid("%s: %d is not an option", op.Name(), opt))
		}
	}
	return apply(d, op, NewAttrs("dtype", t, "shape", shape, "seed", seed, "per_replica", len(opts) > 0))
}

var randomUniformOp = builtin(perElement(8), randomDef("RandomUniform", loops.Uniform))

// RandomUniform returns floats drawn evenly from [0, 1). They depend only on the
// arguments: every call, replica and CPU gives the same, so use a new seed for
// new values. They are not fit for secrets.
func RandomUniform(d Dispatcher, t tensor.DType, shape tensor.Shape, seed uint64, opts ...RandomOption) Handle {
	return applyRandom(d, randomUniformOp, t, shape, seed, opts)
}

var randomNormalOp = builtin(perElement(40), randomDef("RandomNormal", loops.Normal))

// RandomNormal is [RandomUniform] for the normal distribution of mean 0 and
// variance 1.
func RandomNormal(d Dispatcher, t tensor.DType, shape tensor.Shape, seed uint64, opts ...RandomOption) Handle {
	return applyRandom(d, randomNormalOp, t, shape, seed, opts)
}

func init() {
	for _, op := range []*Op{randomUniformOp, randomNormalOp} {
		noGradient(op)
		op.traits.Varies = func(attrs any, _ opcore.Varies) opcore.Varies {
			if Attr[bool](attrs.(Attrs), "per_replica") {
				return opcore.Everywhere
			}
			return opcore.Nowhere
		}
	}
}
