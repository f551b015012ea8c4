package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A start is the file of -from. It holds the first weights under the model's names, and
// "batches", int32s of shape [steps batch context+1]. Its metadata has what shapes do not
// tell. It may also hold "losses", those of the engine that wrote it.
type start struct{ file *checkpoint.Checkpoint }

// loadStart also replaces the settings by the file's.
func loadStart(ctx context.Context, set *settings) (*start, error) {
	file, err := checkpoint.Load(ctx, set.from)
	if err != nil {
		return nil, err
	}
	if err := readSettings(file, set); err != nil {
		return nil, fmt.Errorf("%s: %w", set.from, err)
	}
	return &start{file}, nil
}

func readSettings(file *checkpoint.Checkpoint, set *settings) error {
	batches, tokens := file.Tensors["batches"], file.Tensors["tokens.weight"].Shape()
	if batches.DType() != tensor.Int32 || batches.Rank() != 3 {
		return errors.New(`it needs a tensor "batches", of int32s with three axes`)
	} else if len(tokens) != 2 {
		return errors.New(`it needs a matrix "tokens.weight"`)
	}
	shape := batches.Shape()
	set.steps, set.batch, set.context, set.vocabulary, set.width = shape[0], shape[1], shape[2]-1, tokens[0], tokens[1]
	fields := map[string]any{
		"heads": &set.heads, "layers": &set.layers, "rate": &set.rate, "beta1": &set.beta1, "beta2": &set.beta2,
		"epsilon": &set.epsilon, "decay": &set.decay, "clip": &set.clip,
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		var err error
		switch field := fields[name].(type) {
		case *int:
			*field, err = strconv.Atoi(file.Metadata[name])
		case *float64:
			*field, err = strconv.ParseFloat(file.Metadata[name], 64)
		}
		if err != nil {
			return fmt.Errorf("its metadata needs a number for %q: %w", name, err)
		}
	}
	if set.epsilon == 0 || set.beta1 == 0 && set.beta2 == 0 { // AdamW would take its defaults
		return errors.New("its epsilon, and one of its betas, must be above 0")
	}
	return set.check()
}

func (s *start) restore(ctx context.Context, d ops.Dispatcher, weights checkpoint.Variables) error {
	for _, name := range slices.Sorted(maps.Keys(s.file.Tensors)) {
		if _, known := weights[name]; !known && name != "batches" && name != "losses" {
			return fmt.Errorf("the model has no use for the tensor %q", name)
		}
	}
	return weights.Restore(ctx, d, s.file)
}

func (s *start) passages(d ops.Dispatcher, step int) ops.Handle {
	return ops.Gather(d, ops.Const(d, s.file.Tensors["batches"]), ops.Scalar(d, int64(step)), 0)
}
