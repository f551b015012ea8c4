package ops

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops/internal/loops"
	"github.com/troupe-engine/troupe/tensor"
)

// A ReplicaOption changes an op that spans replicas. The zero value changes nothing.
type ReplicaOption struct {
	_        [0]func() // not comparable, so that it can come to hold anything
	level    int
	hasLevel bool
	key      string
}

// Level narrows an op on a nested parallel device to one level of nesting.
// Level 0 is the outermost: each replica works with those in the same place in
// the other members, so the members must have equally many. Level 1 keeps to
// the inside of each member, and so on.
//
// Without a Level, an op spans all replicas, numbered depth first. An ordinary
// device counts as one replica at level 0.
func Level(n int) ReplicaOption { return ReplicaOption{level: n, hasLevel: true} }

// applyAt issues an op that takes a level, given the rest of its attributes.
func applyAt(d Dispatcher, op *Op, opts []ReplicaOption, pairs []any, inputs ...Handle) Handle {
	key, err := keyOf(op, opts)
	if err != nil {
		return fail(d, err) // it names no round, and so takes no turn
	}
	if key != "" {
		pairs = append(pairs, opcore.KeyAttr, key)
	}
	var levels []int
	for _, o := range opts {
		if o.hasLevel {
			levels = append(levels, o.level)
		}
	}
	switch {
	case len(levels) > 1 || len(levels) == 1 && levels[0] < 0:
		// It keeps its kind and key, since a collective that is refused still takes its turn.
		err := errs.Invalid("%s takes at most one level, which is not negative, and got %v", op.Name(), levels)
		return apply(d, &Op{refusal: err, traits: opcore.Traits{Kind: op.traits.Kind}}, NewAttrs(opcore.KeyAttr, key))
	case len(levels) == 1:
		pairs = append(pairs, opcore.LevelAttr, levels[0])
	}
	return apply(d, op, NewAttrs(pairs...), inputs...)
}

func replicaDef(name string, value func(*KernelContext) int) Def {
	return Def{
		Name:  name,
		Attrs: NewAttrs(opcore.LevelAttr, opcore.AllLevels),
		Shape: func(c *ShapeContext) error {
			c.outputs[0] = Spec{DType: tensor.Int32}
			return nil
		},
		Kernel: func(k *KernelContext) error {
			dense.Data[int32](k.out(0))[0] = int32(value(k))
			return nil
		},
	}
}

var (
	replicaIndexOp = builtin(free, replicaDef("ReplicaIndex", (*KernelContext).Replica))
	replicaCountOp = builtin(free, replicaDef("ReplicaCount", (*KernelContext).Replicas))
)

// ReplicaIndex returns on each replica its own index, as an int32 scalar.
func ReplicaIndex(d Dispatcher, opts ...ReplicaOption) Handle {
	return applyAt(d, replicaIndexOp, opts, nil)
}

// ReplicaCount returns the number of replicas, as an int32 scalar.
func ReplicaCount(d Dispatcher, opts ...ReplicaOption) Handle {
	return applyAt(d, replicaCountOp, opts, nil)
}

var splitOp = builtin(func(c *ShapeContext) float64 { return visits(c.outputs) }, Def{
	Name:   "Split",
	Inputs: 1,
	Attrs:  NewAttrs("axis", 0, opcore.LevelAttr, opcore.AllLevels),
	Shape: func(c *ShapeContext) error {
		return c.setShard(c.inputs[0], Attr[int](c.attrs, "axis"))
	},
	Kernel: func(k *KernelContext) error {
		axis, in := k.axisOf(), k.array(0)
		start, end := shardOf(in.Shape[axis], k.Replica(), k.Replicas())
		loops.CopyRange(k.cores, k.result(), 0, in, start, end-start, axis)
		return nil
	},
})

// Split gives each replica its own piece of x along an axis, in order. If the
// length does not divide evenly, the first pieces are longer by one: 7 entries
// over 3 replicas give 3, 2 and 2.
func Split(d Dispatcher, x Handle, axis int, opts ...ReplicaOption) Handle {
	return applyAt(d, splitOp, opts, []any{"axis", axis}, x)
}

// shardOf returns the range of n entries that falls to one replica.
func shardOf(n, replica, replicas int) (start, end int) {
	each, extra := n/replicas, n%replicas
	return replica*each + min(replica, extra), (replica+1)*each + min(replica+1, extra)
}

// setShard describes as the output this replica's piece of whole.
func (c *ShapeContext) setShard(whole Spec, axis int) error {
	if !whole.UnknownRank {
		axis, err := axisIndex(axis, whole.Shape)
		if err != nil {
			return err
		}
		length := tensor.Unknown
		if n := whole.Shape[axis]; n != tensor.Unknown && c.replicas > 0 {
			start, end := shardOf(n, c.replica, c.replicas)
			length = end - start
		}
		whole.Shape = c.copyShape(whole.Shape)
		whole.Shape[axis] = length
	}
	c.SetOutput(0, whole)
	return nil
}

// A device runs Join's rule and kernel on all the components of its one input.
var joinOp = special(opcore.Join, perElement(1), Def{
	Name:   "Join",
	Inputs: 1,
	Attrs:  NewAttrs("axis", 0),
	Shape: func(c *ShapeContext) error {
		if c.replicas == 0 { // and so is the number of components unknown
			return c.setShard(c.inputs[0], Attr[int](c.attrs, "axis"))
		}
		return concatShape(c)
	},
	Kernel: concatOp.def.Kernel,
})

// Join undoes [Split]: it concatenates the components of x along an axis, into
// an ordinary tensor on CPU:0. An ordinary x counts as one component.
func Join(d Dispatcher, x Handle, axis int) Handle {
	return apply(d, joinOp, NewAttrs("axis", axis), x)
}

func init() {
	noGradient(replicaIndexOp, replicaCountOp)
	splitOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		x, axis, level := b.Inputs[0], Attr[int](b.Attrs, "axis"), levelOf(b.Attrs)
		replica, replicas := Cast(d, ReplicaIndex(d, level...), tensor.Int64), Cast(d, ReplicaCount(d, level...), tensor.Int64)
		n := lengthOf(d, x, axis)
		each := Div(d, n, replicas)
		extra := Sub(d, n, Mul(d, each, replicas))
		return padLike(d, b.Upstream[0], x, Add(d, Mul(d, replica, each), Minimum(d, replica, extra)), axis)
	})
	joinOp.chainFirst(func(d Dispatcher, b Backward) Handle {
		x, axis := b.Inputs[0], Attr[int](b.Attrs, "axis")
		d = beside{d, x}
		lengths, owners := Join(d, lengthOf(d, x, axis), 0), Join(d, Reshape(d, ReplicaIndex(d), 1), 0)
		return Gather(d, b.Upstream[0], apply(d, replicaRowsOp, NewAttrs("rows", ownRows), lengths, owners), axis)
	})

	replicaIndexOp.traits.Varies, splitOp.traits.Varies = variesAlongLevel, variesAlongLevel
}

// levelOf returns the Level, if any, that an op was issued with.
func levelOf(attrs Attrs) []ReplicaOption {
	if level := Attr[int](attrs, opcore.LevelAttr); level != opcore.AllLevels {
		return []ReplicaOption{Level(level)}
	}
	return nil
}

func variesAlongLevel(attrs any, inputs opcore.Varies) opcore.Varies {
	return inputs | opcore.Along(Attr[int](attrs.(Attrs), opcore.LevelAttr))
}

func sameAlongLevel(attrs any, inputs opcore.Varies) opcore.Varies {
	return inputs &^ opcore.Along(Attr[int](attrs.(Attrs), opcore.LevelAttr))
}
