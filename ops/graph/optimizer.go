package graph

import (
	"fmt"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
)

// Passes is a set of the built-in passes. None changes the bits of a result.
type Passes uint64

const (
	// Prune drops the nodes that no result, check or stateful op needs.
	Prune Passes = 1 << iota
	// Fold computes small constants once, and skips ops that return their input.
	Fold
	// Deduplicate runs equal pure ops on equal inputs once.
	Deduplicate
	// Fuse takes a chain of elementwise ops through large tensors block by block.
	Fuse
	// ReuseBuffers recycles the memory of values that never leave a device.
	ReuseBuffers
	// MergeAllReduces puts small all-reduces of known shape into one round.
	MergeAllReduces

	// AllPasses is what runs unless some are switched off. It includes the passes
	// of later releases.
	AllPasses = ^Passes(0)
)

// An Option says how a function is compiled.
type Option struct {
	_        [0]func() // not comparable, so that it can come to hold anything
	settings settings
}

type settings struct {
	off        Passes
	optimizers *Optimizers
}

// Without switches built-in passes off.
func Without(passes Passes) Option { return Option{settings: settings{off: passes}} }

// WithOptimizers compiles a function with one of these: that for the type of
// the device it is called on, if there is one by the first such call.
func WithOptimizers(set *Optimizers) Option { return Option{settings: settings{optimizers: set}} }

func settingsOf(opts []Option) (s settings) {
	for _, o := range opts {
		if s.off |= o.settings.off; o.settings.optimizers != nil {
			s.optimizers = o.settings.optimizers
		}
	}
	return s
}

// An Optimizer is a user's pass. It runs once for a function and a device type,
// on the whole function, before the built-in passes.
type Optimizer struct {
	// DeviceType is a type such as "CPU". A parallel device counts as the type
	// of its replicas, or as "PARALLEL" if they differ.
	DeviceType string
	// Without lists built-in passes to switch off.
	Without Passes
	// Optimize returns f, or a function that takes and gives the same and keeps
	// the stateful ops and checks among f.Kept. See [Function.Rewrite].
	Optimize func(f *Function) (*Function, error)
}

// Optimizers holds an optimizer for each device type. The zero value is empty
// and ready to use.
type Optimizers struct{ byType sync.Map }

// Add puts o in the set. One that lacks a device type or an Optimize step is a failed
// precondition, and a second for one type is an already-exists error.
func (s *Optimizers) Add(o Optimizer) error {
	switch {
	case s == nil:
		return errs.Invalid("the set of optimizers is nil")
	case o.DeviceType == "":
		return errs.New(errs.FailedPrecondition, "the optimizer has no DeviceType")
	case o.Optimize == nil:
		return errs.New(errs.FailedPrecondition, "the optimizer for %q has no Optimize step", o.DeviceType)
	}
	if _, taken := s.byType.LoadOrStore(o.DeviceType, o); taken {
		return errs.New(errs.AlreadyExists, "there is already an optimizer for %q", o.DeviceType)
	}
	return nil
}

// Lookup returns the optimizer for a device type, or a not-found error.
func (s *Optimizers) Lookup(deviceType string) (Optimizer, error) {
	if s != nil {
		if o, ok := s.byType.Load(deviceType); ok {
			return o.(Optimizer), nil
		}
	}
	return Optimizer{}, errs.New(errs.NotFound, "there is no optimizer for %q", deviceType)
}

// optimize returns what is compiled in f's place on a type of device.
func (f *Function) optimize(deviceType string) (*Function, error) {
	o, err := f.settings.optimizers.Lookup(deviceType)
	if err != nil {
		return f, nil
	}
	// The user gets a function with no optimizers, which is safe to call.
	plain := *f
	plain.settings.optimizers = nil
	var better *Function
	if err = plain.define(); err == nil {
		err = errs.Isolate("Optimize", func() (err error) {
			better, err = o.Optimize(&plain)
			return err
		})
	}
	if err == nil {
		err = f.checkStandIn(better)
	}
	if err != nil {
		return nil, fmt.Errorf("the optimizer for %q: %w", deviceType, err)
	}
	standIn := *better
	standIn.op, standIn.settings.off = f.op, f.settings.off|o.Without
	return &standIn, nil
}

func (f *Function) checkStandIn(other *Function) error {
	// Arguments are checked against f alone, so other must know no more of them.
	sameSpec := func(a, b value) bool { return a.spec().String() == b.spec().String() }
	compatible := func(a, b value) bool { return mayEqual(a.spec(), b.spec()) }
	switch {
	case other.orZero().op == nil:
		return errNoFunction
	case !slices.EqualFunc(f.params, other.params, sameSpec) || !slices.Equal(f.captured, other.captured):
		return errs.Invalid("its function takes %v, not %v, or captures other handles", specsOf(other.params), specsOf(f.params))
	case !slices.EqualFunc(f.results, other.results, compatible) || len(f.targets) != len(other.targets):
		return errs.Invalid("its function gives %v, not %v, or has other targets", specsOf(other.results), specsOf(f.results))
	case !slices.Equal(slices.Sorted(slices.Values(f.collectives.Keys)), slices.Sorted(slices.Values(other.collectives.Keys))):
		return errs.Invalid("its function's collectives have the keys %q, not %q", other.collectives.Keys, f.collectives.Keys)
	}
	effects := map[*ops.Op]int{}
	for _, n := range other.nodes {
		effects[n.op]++
	}
	for _, n := range f.nodes {
		if effects[n.op]--; n.isEffect() && effects[n.op] < 0 {
			return errs.Invalid("its function has lost node %q, which must be kept", n.name)
		}
	}
	return nil
}

func mayEqual(a, b ops.Spec) bool {
	return a.DType == b.DType && (b.UnknownRank || a.Admits(b.DType, b.Shape))
}

// Rewrite returns a copy of f in which replace has had its say on each op, in
// order. It gets the node and that node's inputs in the copy. It issues ops to
// d and returns what takes the place of the outputs, or nil to keep the node.
func (f *Function) Rewrite(replace func(d ops.Dispatcher, n *Node, inputs []ops.Handle) []ops.Handle) (*Function, error) {
	switch {
	case f.orZero().op == nil:
		return nil, errNoFunction
	case replace == nil:
		return nil, errs.Invalid("Rewrite needs a function")
	}
	return f.rewrite(func(d ops.Dispatcher, n *Node, copies replay) []ops.Handle {
		return replace(d, n, copies.all(n.inputs))
	})
}

// rewrite is Rewrite for a replace that may use the copy of any earlier node.
func (f *Function) rewrite(replace func(d ops.Dispatcher, n *Node, copies replay) []ops.Handle) (*Function, error) {
	g, copies := new(Graph), make(replay, f.values)
	err := errs.Isolate("the rewrite", func() error {
		for _, n := range f.nodes {
			var outputs []ops.Handle
			if !n.isParam() {
				outputs = replace(ops.On(sited{g, n.name, n.site}, n.device), n, copies)
			}
			if outputs == nil {
				outputs = g.copyOf(n, copies)
			}
			if len(outputs) != len(n.outputs) {
				return errs.Invalid("node %q has %d outputs, and its replacement has %d", n.name, len(n.outputs), len(outputs))
			}
			copies.set(n, outputs)
		}
		return g.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("function %q: %w", f.name, err)
	}
	given := f.params[:len(f.params)-len(f.captured)]
	return g.seal(f.name, copies.all(given), copies.all(f.results), copies.all(f.targets), []Option{{settings: f.settings}})
}
