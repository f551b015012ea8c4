package nn

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"sync"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// Params makes a model's parameters, and keeps them by name. It is safe for concurrent use.
type Params struct {
	_ [0]func() // not comparable, so that any field can be added

	set    *set
	prefix string // empty, or ends with a dot
}

// A set is what all views of a Params share.
type set struct {
	d    ops.Dispatcher
	seed uint64

	mu        sync.Mutex
	variables checkpoint.Variables
}

// NewParams returns an empty set, whose parameters will be made on d. A parameter's first
// value depends on the seed and on its name, but not on the order of creation or on the
// number of replicas.
func NewParams(d ops.Dispatcher, seed uint64) *Params {
	return &Params{set: &set{d: d, seed: seed, variables: checkpoint.Variables{}}}
}

// orEmpty stands in for a nil or zero p, with a set whose ops all fail.
func (p *Params) orEmpty() *Params {
	if p == nil || p.set == nil {
		return NewParams(nil, 0)
	}
	return p
}

// In returns a view of p that puts name and a dot before the names of its parameters.
// An empty name adds nothing.
func (p *Params) In(name string) *Params {
	if p = p.orEmpty(); name == "" {
		return p
	}
	return &Params{set: p.set, prefix: p.prefix + name + "."}
}

// New makes a parameter, and fills it by init. On a parallel device it is mirrored.
// A name that is taken is an already-exists error, which [Params.Variables] also keeps.
func (p *Params) New(name string, init Init, shape ...int) ops.Variable {
	return p.add(name, init, shape, func(d ops.Dispatcher, first ops.Handle) (ops.Variable, ops.Handle) {
		return ops.NewVariable(d, tensor.Float32, shape...), first
	})
}

// NewSharded is [Params.New] for a parameter of which each replica keeps only its piece
// along an axis. Each makes the whole first value, and lets go of the rest.
func (p *Params) NewSharded(name string, init Init, shape tensor.Shape, axis int) ops.Variable {
	return p.add(name, init, shape, func(d ops.Dispatcher, first ops.Handle) (ops.Variable, ops.Handle) {
		return ops.NewShardedVariable(d, tensor.Float32, shape, axis), ops.Split(d, first, axis)
	})
}

// add takes from create a variable, and what it is to hold of the whole first value.
func (p *Params) add(name string, init Init, shape tensor.Shape, create func(ops.Dispatcher, ops.Handle) (ops.Variable, ops.Handle)) (v ops.Variable) {
	p = p.orEmpty()
	s, full := p.set, p.prefix+name
	var err error
	switch {
	case name == "":
		err = errs.Invalid("its name is empty")
	case init == nil:
		err = errs.Invalid("its Init is nil")
	case slices.ContainsFunc(shape, func(n int) bool { return n < 0 }):
		err = errs.Invalid("its shape %v has a negative length", []int(shape))
	default:
		var first ops.Handle
		v, first = create(ops.Named(s.d, full), init(s.d, slices.Clone(shape), s.seedOf(full)))
		v.Assign(s.d, first)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.variables[full]; taken {
		err = cmp.Or(err, errs.New(errs.AlreadyExists, "the name is taken: give each layer its own with Params.In"))
	}
	if err != nil {
		v = ops.VariableOf(ops.Fail(s.d, fmt.Errorf("parameter %q: %w", full, err)))
	}
	s.variables[full] = v
	return v
}

func (s *set) seedOf(name string) uint64 {
	h := fnv.New64a()
	h.Write(append(binary.LittleEndian.AppendUint64(nil, s.seed), name...))
	return h.Sum64()
}

// Variables returns a new map of the parameters in p's view, by their full names. Use it to
// capture, restore or train them.
func (p *Params) Variables() checkpoint.Variables {
	p = p.orEmpty()
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	found := checkpoint.Variables{}
	for name, v := range p.set.variables {
		if strings.HasPrefix(name, p.prefix) {
			found[name] = v
		}
	}
	return found
}
