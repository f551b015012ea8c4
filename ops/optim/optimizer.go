package optim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

var opsInside = ops.Internal(seal.Key{})

// A Config says how to train. Only Rule and Rate are needed.
type Config struct {
	// Rule is an [SGD] or an [AdamW].
	Rule Rule
	// Rate gives each step's learning rate.
	Rate Schedule
	// Clip, if not 0, is the greatest norm of all the gradients together. Longer ones are
	// scaled down to it.
	Clip float64
	// Decays chooses the parameters to which the rule's Decay applies. Nil chooses all.
	Decays func(name string, shape tensor.Shape) bool
	// Shard divides each mirrored parameter's state, and the work of updating it, among the
	// replicas, by its first axis. It costs an all-gather for each, and changes no bits.
	Shard bool
	// Name begins the names of the optimiser's own variables. Empty means "optim".
	Name string
}

func (c *Config) check() error {
	if c.Rate == nil {
		return errs.Invalid("the Rate is nil: for a fixed one, use optim.Constant")
	}
	switch c.Rule.(type) {
	case SGD, AdamW: // a pointer to one is a Rule too, but could change or be nil
		return cmp.Or(c.Rule.check(), checkSize("Clip", c.Clip))
	}
	return errs.Invalid("the Rule is %T, but must be an optim.SGD or an optim.AdamW", c.Rule)
}

// An Optimizer trains some variables. It keeps all its state in variables too.
type Optimizer struct {
	config     Config
	parameters []parameter // by name
	steps      ops.Variable
	variables  checkpoint.Variables
}

type parameter struct {
	value   ops.Variable
	state   []ops.Variable
	decays  bool
	sharded bool // each replica has a piece of the value
	divided bool // each has all of the value, but a piece of the state
}

// New returns an optimiser for params, which are float32 variables on one device. A variable
// may have several names. New makes the state there, through d, and waits for it.
func New(ctx context.Context, d ops.Dispatcher, params checkpoint.Variables, c Config) (*Optimizer, error) {
	c.Name = cmp.Or(c.Name, "optim")
	o := &Optimizer{config: c, variables: maps.Clone(params)}
	if err := o.start(ctx, d, slices.Sorted(maps.Keys(params))); err != nil {
		return nil, fmt.Errorf("making an optimiser: %w", err)
	}
	return o, nil
}

func (o *Optimizer) start(ctx context.Context, d ops.Dispatcher, names []string) error {
	if err := o.config.check(); err != nil {
		return err
	} else if len(names) == 0 {
		return errs.Invalid("there are no parameters")
	}
	device := o.variables[names[0]].Handle().Device()
	b := builder{Optimizer: o, d: ops.On(d, device)}
	seen := map[ops.Handle]bool{}
	for _, name := range names {
		v := o.variables[name]
		if seen[v.Handle()] {
			continue
		}
		seen[v.Handle()] = true
		shape, err := shapeOf(ctx, v)
		if err != nil {
			return fmt.Errorf("parameter %q: %w", name, err)
		} else if other := v.Handle().Device(); other != device {
			return errs.Invalid("parameter %q is on %s, but %q is on %s", name, other, names[0], device)
		}
		b.addParameter(name, v, shape)
	}
	name := o.config.Name + ".steps"
	o.steps = b.keep(name, ops.NewVariable(ops.Named(b.d, name), tensor.Int64), ops.Scalar(b.d, int64(0)))
	if b.err != nil {
		return b.err
	}
	if err := o.rateAt(b.d, ops.Scalar(b.d, 0.0)).Wait(ctx); err != nil {
		return fmt.Errorf("the first step's rate: %w", err)
	}
	return ops.AssignAll(b.d, b.state, b.zeros).Wait(ctx)
}

// shapeOf returns the whole shape of a variable that can be trained.
func shapeOf(ctx context.Context, v ops.Variable) (tensor.Shape, error) {
	if t, err := v.Handle().DType(ctx); err != nil {
		return nil, err
	} else if t != tensor.Float32 {
		return nil, errs.Invalid("it holds %v, but must hold float32", t)
	}
	shape, err := v.Handle().Shape(ctx)
	if err != nil {
		return nil, err
	}
	if axis, length, sharded := opsInside.Sharding(v); sharded {
		shape[axis] = length
	}
	if slices.Contains(shape, tensor.Unknown) {
		return nil, errs.Invalid("its shape %v has an unknown length", shape)
	}
	return shape, nil
}

// A builder makes an optimiser's state.
type builder struct {
	*Optimizer
	d     ops.Dispatcher
	state []ops.Variable
	zeros []ops.Handle
	err   error
}

func (b *builder) addParameter(name string, v ops.Variable, shape tensor.Shape) {
	c := &b.config
	axis, _, sharded := opsInside.Sharding(v)
	p := parameter{value: v, sharded: sharded, decays: c.Decays == nil || c.Decays(name, slices.Clone(shape))}
	for _, part := range c.Rule.state() {
		p.divided = c.Shard && !sharded && len(shape) > 0
		name := c.Name + "." + name + "." + part
		named, zeros := ops.Named(b.d, name), ops.Fill(b.d, ops.Scalar(b.d, float32(0)), shape...)
		if p.sharded || p.divided {
			p.state = append(p.state, b.keep(name, ops.NewShardedVariable(named, tensor.Float32, shape, axis), ops.Split(b.d, zeros, axis)))
		} else {
			p.state = append(p.state, b.keep(name, ops.NewVariable(named, tensor.Float32, shape...), zeros))
		}
	}
	b.parameters = append(b.parameters, p)
}

func (b *builder) keep(name string, v ops.Variable, zeros ops.Handle) ops.Variable {
	if _, taken := b.variables[name]; taken {
		b.err = errs.New(errs.AlreadyExists, "a parameter has the name %q, which the optimiser needs: set Config.Name", name)
	}
	b.variables[name], b.state, b.zeros = v, append(b.state, v), append(b.zeros, zeros)
	return v
}

// Variables returns a new map of all that a run needs to resume: the parameters under their
// own names, and the state under names that begin with [Config.Name]. What is captured from
// it can be restored on any number of replicas, with or without [Config.Shard].
func (o *Optimizer) Variables() checkpoint.Variables {
	return maps.Clone(cmp.Or(o, &Optimizer{}).variables)
}

// Steps returns the int64 variable that counts the steps which have succeeded. A loss can
// read it for the step of [ops.Dropout].
func (o *Optimizer) Steps() ops.Variable { return cmp.Or(o, &Optimizer{}).steps }
