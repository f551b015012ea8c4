package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/scheduler"
	"github.com/troupe-engine/troupe/tensor"
)

// A model is this process's part of a Llama, and of the sequences that it is working on.
type model struct {
	*config
	weights
	stream *scheduler.Stream
	shares []share // of all replicas
	local  span    // those that are in this process

	headsShape, groupsShape, flatShape, firstWord ops.Handle

	compiled map[variant]*graph.Function
	caches   map[int]cache // by sequence
}

// A cache has each layer's keys and then its values, for so many positions.
type cache struct {
	tensors   []ops.Handle
	positions int
}

// A variant is what a compiled step is made for.
type variant struct {
	sequences int
	greedy    bool
}

// newModel takes a stream on a parallel device, whose replicas are the local ones.
func newModel(c *config, s *scheduler.Stream, local span, replicas int) *model {
	m := &model{config: c, stream: s, local: local, compiled: map[variant]*graph.Function{}, caches: map[int]cache{}}
	for i := range replicas {
		m.shares = append(m.shares, c.shareOf(i, replicas))
	}
	m.headsShape = m.perReplica(func(s share) *tensor.Tensor { return integers(s.heads.len(), c.HeadSize) })
	m.groupsShape = m.perReplica(func(s share) *tensor.Tensor { return integers(s.groups.len(), c.HeadSize) })
	m.flatShape = m.perReplica(func(s share) *tensor.Tensor { return integers(s.heads.len() * c.HeadSize) })
	m.firstWord = m.perReplica(func(s share) *tensor.Tensor { return integers(s.words.start) })
	return m
}

func integers(list ...int) *tensor.Tensor {
	wide := make([]int64, len(list))
	for i, n := range list {
		wide[i] = int64(n)
	}
	return tensor.Vector(wide)
}

// perReplica returns the parallel tensor whose components come from each local replica's share.
func (m *model) perReplica(component func(share) *tensor.Tensor) ops.Handle {
	var components []ops.Handle
	for _, s := range m.shares[m.local.start:m.local.end] {
		components = append(components, ops.Const(m.stream.On("CPU:0"), component(s)))
	}
	return ops.Pack(m.stream, components...)
}

// A feed gives a sequence more tokens, and says how to pick the one after them.
type feed struct {
	Sequence, Position int
	Tokens             []int
	Length             int // the most positions that it will be fed, which its last token is not

	Temperature, TopP, Draw float64
}

// next returns a token for each feed. Only the last may have several tokens. If it fails,
// no cache has changed.
func (m *model) next(ctx context.Context, feeds []feed) ([]int64, error) {
	for _, f := range feeds {
		if have := m.caches[f.Sequence].positions; have != f.Position { // a step failed in this process alone
			return nil, fmt.Errorf("this process has %d positions of a sequence, but the first has %d", have, f.Position)
		}
	}
	// The short way to the likeliest token needs a word on every replica.
	greedy := len(m.shares) <= m.Vocabulary && !slices.ContainsFunc(feeds, func(f feed) bool { return f.Temperature > 0 })
	function, err := m.compile(variant{len(feeds), greedy})
	if err != nil {
		return nil, err
	}
	in := m.inputsOf(feeds)
	var temperatures, topPs, draws []float64
	for _, f := range feeds {
		temperatures, topPs, draws = append(temperatures, f.Temperature), append(topPs, f.TopP), append(draws, f.Draw)
	}
	args := []ops.Handle{in.words, in.order, in.positions, in.lastRows}
	for _, setting := range [][]float64{temperatures, topPs, draws} {
		args = append(args, ops.Const(m.stream, tensor.Vector(setting)))
	}
	results := function.Call(m.stream, append(args, slices.Concat(in.caches...)...)...)
	tokens, err := results[0].Value(ctx)
	if err != nil {
		return nil, err
	}
	for i, f := range feeds {
		m.caches[f.Sequence] = cache{slices.Clone(results[1+2*m.Layers*i:][:2*m.Layers]), f.Position + len(f.Tokens)}
	}
	return tensor.View[int64](tokens)
}

func (m *model) inputsOf(feeds []feed) (in inputs) {
	var tokens, positions, lastRows []int
	for _, f := range feeds {
		for i, token := range f.Tokens {
			tokens, positions = append(tokens, token), append(positions, f.Position+i)
		}
		lastRows, in.caches = append(lastRows, len(tokens)-1), append(in.caches, m.cacheOf(f))
	}
	// The replicas hold the vocabulary in order, so between them they look up the sorted tokens.
	sorted, order := slices.Sorted(slices.Values(tokens)), make([]int, len(tokens))
	for i, token := range tokens {
		order[i], _ = slices.BinarySearch(sorted, token)
	}
	in.words = m.perReplica(func(s share) *tensor.Tensor {
		var own []int
		for _, token := range sorted {
			if token >= s.words.start && token < s.words.end {
				own = append(own, token-s.words.start)
			}
		}
		return integers(own...)
	})
	in.order, in.positions = ops.Const(m.stream, integers(order...)), ops.Const(m.stream, integers(positions...))
	in.lastRows = ops.Const(m.stream, integers(lastRows...))
	return in
}

// reservedAhead is the most positions past its first tokens that a new cache has room for. It grows if needed.
const reservedAhead = 4096

func (m *model) cacheOf(f feed) []ops.Handle {
	if f.Position > 0 {
		return m.caches[f.Sequence].tensors
	}
	empty := m.perReplica(func(s share) *tensor.Tensor {
		t, _ := tensor.Zeros(tensor.Float32, 0, s.groups.len(), m.HeadSize) // the lengths have been checked
		return t
	})
	tensors := make([]ops.Handle, 2*m.Layers)
	for i := range tensors {
		tensors[i] = ops.Reserve(m.stream, empty, min(f.Length, len(f.Tokens)+reservedAhead))
	}
	return tensors
}

// compile returns the function that next calls. It gives the tokens, and then the new caches.
func (m *model) compile(v variant) (function *graph.Function, err error) {
	if function = m.compiled[v]; function != nil {
		return function, nil
	}
	params := slices.Concat(
		slices.Repeat([]ops.Spec{{DType: tensor.Int64, Shape: tensor.Shape{tensor.Unknown}}}, 4),
		slices.Repeat([]ops.Spec{{DType: tensor.Float64, Shape: tensor.Shape{v.sequences}}}, 3),
		slices.Repeat([]ops.Spec{{DType: tensor.Float32, Shape: tensor.Shape{tensor.Unknown, tensor.Unknown, m.HeadSize}}}, 2*m.Layers*v.sequences),
	)
	m.compiled[v], err = graph.Trace("llama", params, func(d ops.Dispatcher, args []ops.Handle) []ops.Handle {
		temperatures, topPs, draws, caches := args[4], args[5], args[6], args[7:]
		logits := m.logits(d, inputs{args[0], args[1], args[2], args[3], slices.Collect(slices.Chunk(caches, 2*m.Layers))})
		if v.greedy {
			return append([]ops.Handle{m.likeliest(d, logits, temperatures, topPs, draws)}, caches...)
		}
		return append([]ops.Handle{ops.Sample(d, joined(d, logits), temperatures, topPs, draws)}, caches...)
	})
	return m.compiled[v], err
}
