package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// sample goes on from the start of the text. It keeps no cache, since learned positions
// change for every character once the window slides.
func sample(ctx context.Context, out io.Writer, d ops.Dispatcher, m *model, t *text, set settings) error {
	window := slices.Clone(t.ids[:m.context])
	one := ops.Scalar(d, 1.0)
	for i := range set.sample {
		logits := m.logits(d, ops.Reshape(d, ops.Const(d, tensor.Vector(window)), 1, -1))
		last := ops.Reshape(d, ops.Slice(d, logits, 1, -1, ops.ToEnd), -1)
		draw := ops.RandomUniformAt(d, tensor.Float64, nil, ops.Scalar(d, set.seed), ops.Scalar(d, int64(i)))
		id, err := item[int64](ctx, ops.Sample(d, last, one, one, draw))
		if err != nil {
			return fmt.Errorf("sampling: %w", err)
		}
		window = append(window[1:], int32(id))
		if _, err := io.WriteString(out, string(t.alphabet[id])); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(out)
	return err
}
