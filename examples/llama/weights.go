package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A matrix is [outputs inputs], in the file's type. With scales it is in 8 bits.
type matrix struct{ values, scales ops.Handle }

func (w matrix) quantized() bool { return w.scales != ops.Handle{} }

// apply multiplies each row of x by w.
func (w matrix) apply(d ops.Dispatcher, x ops.Handle) ops.Handle {
	if w.quantized() {
		return ops.QuantizedMatMul(d, x, w.values, w.scales, ops.TransposeB)
	}
	return ops.MixedMatMul(d, x, w.values, ops.TransposeB)
}

// rows returns some of w's rows, as float32s.
func (w matrix) rows(d ops.Dispatcher, indices ops.Handle) ops.Handle {
	rows := ops.Cast(d, ops.Gather(d, w.values, indices, 0), tensor.Float32)
	if w.quantized() {
		return ops.Mul(d, rows, ops.Reshape(d, ops.Gather(d, w.scales, indices, 0), -1, 1))
	}
	return rows
}

type layer struct {
	attentionNorm, feedNorm ops.Handle
	query, key, value, out  matrix
	gate, up, down          matrix
}

// weights has each replica's share of a model.
type weights struct {
	embedding, head matrix
	norm            ops.Handle
	layers          []layer
}

// A loader reads the shares of this process's replicas. After an error it reads nothing more.
type loader struct {
	*model
	ctx      context.Context
	file     *checkpoint.File
	quantize bool
	used     map[string]bool
	err      error
}

func (m *model) load(ctx context.Context, dir string, quantize bool) error {
	file, err := checkpoint.Open(ctx, dir)
	if err != nil {
		return err
	}
	defer file.Close()
	l := &loader{model: m, ctx: ctx, file: file, quantize: quantize, used: map[string]bool{}}
	heads := func(s share) span { return s.heads.times(m.HeadSize) }
	groups := func(s share) span { return s.groups.times(m.HeadSize) }
	inner := func(s share) span { return s.inner }
	words := func(s share) span { return s.words }

	// A tied model may have either name. If it has both, transformers uses both.
	embedding, head, names := "model.embed_tokens", "lm_head", file.Names()
	if m.Tied && !slices.Contains(names, head+".weight") {
		head = embedding
	} else if m.Tied && !slices.Contains(names, embedding+".weight") {
		embedding = head
	}
	m.embedding, m.norm = l.matrix(embedding, m.Vocabulary, 0, words), l.vector("model.norm")
	if m.head = m.embedding; head != embedding {
		m.head = l.matrix(head, m.Vocabulary, 0, words)
	}
	for i := 0; i < m.Layers && l.err == nil; i++ {
		prefix := fmt.Sprintf("model.layers.%d.", i)
		m.layers = append(m.layers, layer{
			attentionNorm: l.vector(prefix + "input_layernorm"),
			query:         l.matrix(prefix+"self_attn.q_proj", m.Heads*m.HeadSize, 0, heads),
			key:           l.matrix(prefix+"self_attn.k_proj", m.Groups*m.HeadSize, 0, groups),
			value:         l.matrix(prefix+"self_attn.v_proj", m.Groups*m.HeadSize, 0, groups),
			out:           l.matrix(prefix+"self_attn.o_proj", m.Heads*m.HeadSize, 1, heads),
			feedNorm:      l.vector(prefix + "post_attention_layernorm"),
			gate:          l.matrix(prefix+"mlp.gate_proj", m.Intermediate, 0, inner),
			up:            l.matrix(prefix+"mlp.up_proj", m.Intermediate, 0, inner),
			down:          l.matrix(prefix+"mlp.down_proj", m.Intermediate, 1, inner),
		})
	}
	// Older files also have the rotary frequencies, which follow from config.json.
	unused := func(name string) bool {
		return strings.HasPrefix(name, "model.") && !l.used[name] && !strings.HasSuffix(name, ".inv_freq")
	}
	if i := slices.IndexFunc(names, unused); i >= 0 && l.err == nil {
		return fmt.Errorf("the weights include %s, for which config.json has no place", names[i])
	}
	return l.err
}

func (l *loader) vector(name string) ops.Handle {
	whole := func(share) span { return span{0, l.Hidden} }
	return ops.Cast(l.stream, l.read(name+".weight", tensor.Shape{l.Hidden}, 0, whole), tensor.Float32)
}

// matrix reads one that has this length along the axis that is divided, and the hidden size along the other.
func (l *loader) matrix(name string, length, axis int, held func(share) span) matrix {
	shape := tensor.Shape{l.Hidden, l.Hidden}
	shape[axis] = length
	w := matrix{values: l.read(name+".weight", shape, axis, held)}
	if l.quantize && l.err == nil {
		w.values, w.scales = ops.Quantize(l.stream, w.values, ops.TransposeB)
		if err := w.values.Wait(l.ctx); err != nil { // waiting keeps only one matrix in its old type
			l.err = fmt.Errorf("%s: %w", name, err)
		}
	}
	return w
}

func (l *loader) read(name string, shape tensor.Shape, axis int, held func(share) span) ops.Handle {
	if l.used[name] = true; l.err == nil {
		l.err = l.check(name, shape)
	}
	return l.perReplica(func(s share) (t *tensor.Tensor) {
		if l.err == nil {
			t, l.err = l.file.Slice(l.ctx, name, axis, held(s).start, held(s).end)
		}
		return t
	})
}

func (l *loader) check(name string, want tensor.Shape) error {
	t, shape, err := l.file.Describe(name)
	switch {
	case err != nil:
		return err
	case t != tensor.Float32 && t != tensor.BFloat16 && t != tensor.Float16:
		return fmt.Errorf("%s holds %v, but must hold float32, bfloat16 or float16", name, t)
	case !shape.Equal(want):
		return fmt.Errorf("%s has the shape %v, but config.json implies %v", name, shape, want)
	}
	return nil
}
