package main

import (
	"fmt"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/nn"
)

type sizes struct{ vocabulary, context, width, heads, layers int }

// A model has learned positions, a norm before each part of a block, and a head of its own.
type model struct {
	sizes
	tokens, positions nn.Embedding
	blocks            []block
	norm              nn.LayerNorm
	head              nn.Linear
}

type block struct {
	norm1, norm2        nn.LayerNorm
	qkv, proj, up, down nn.Linear
}

func newModel(p *nn.Params, n sizes) *model {
	small := nn.WeightInit(nn.Normal(0.02))
	m := &model{
		sizes:     n,
		tokens:    nn.NewEmbedding(p.In("tokens"), n.vocabulary, n.width, small),
		positions: nn.NewEmbedding(p.In("positions"), n.context, n.width, small),
		norm:      nn.NewLayerNorm(p.In("ln"), n.width),
		head:      nn.NewLinear(p.In("head"), n.width, n.vocabulary, small),
	}
	for i := range n.layers {
		p := p.In(fmt.Sprint("blocks.", i))
		m.blocks = append(m.blocks, block{
			norm1: nn.NewLayerNorm(p.In("ln1"), n.width),
			qkv:   nn.NewLinear(p.In("qkv"), n.width, 3*n.width, small),
			proj:  nn.NewLinear(p.In("proj"), n.width, n.width, small),
			norm2: nn.NewLayerNorm(p.In("ln2"), n.width),
			up:    nn.NewLinear(p.In("up"), n.width, 4*n.width, small),
			down:  nn.NewLinear(p.In("down"), 4*n.width, n.width, small),
		})
	}
	return m
}

// logits takes ids of shape [batch context] to scores for each one's successor.
func (m *model) logits(d ops.Dispatcher, ids ops.Handle) ops.Handle {
	x := ops.Add(d, m.tokens.Apply(d, ids), m.positions.Weight.Read(d))
	for _, b := range m.blocks {
		x = ops.Add(d, x, b.proj.Apply(d, m.attend(d, b.qkv.Apply(d, b.norm1.Apply(d, x)))))
		x = ops.Add(d, x, b.down.Apply(d, ops.GELU(d, b.up.Apply(d, b.norm2.Apply(d, x)))))
	}
	return m.head.Apply(d, m.norm.Apply(d, x))
}

func (m *model) attend(d ops.Dispatcher, qkv ops.Handle) ops.Handle {
	third := func(i int) ops.Handle {
		return ops.Reshape(d, ops.Slice(d, qkv, -1, i*m.width, (i+1)*m.width), -1, m.context, m.heads, m.width/m.heads)
	}
	return ops.Reshape(d, ops.Attention(d, third(0), third(1), third(2)), -1, m.context, m.width)
}

// losses takes passages of shape [batch context+1], and gives a loss for each character but their first.
func (m *model) losses(d ops.Dispatcher, passages ops.Handle) ops.Handle {
	inputs, targets := ops.Slice(d, passages, 1, 0, m.context), ops.Slice(d, passages, 1, 1, ops.ToEnd)
	return ops.SoftmaxCrossEntropy(d, m.logits(d, inputs), targets)
}
