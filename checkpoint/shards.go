package checkpoint

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

const saveKey = "troupe.checkpoint.SaveShards"

// Shards is what one process holds of a [Checkpoint]. It comes from [Variables.CaptureShards].
type Shards struct {
	// Step is the same in every process.
	Step int
	// Metadata is as in a Checkpoint. That of rank 0 is saved.
	Metadata map[string]string

	tensors            map[string]*tensor.Tensor
	sharded            map[string]sharding // those of which other processes hold the rest
	process, processes int
}

// A sharding has an axis, and the whole length along it, which may be unknown.
type sharding struct{ axis, length int }

// CaptureShards is [Variables.Capture] for only what this process holds. It is not a
// collective. The processes save their results together, with [SaveShards].
func (vs Variables) CaptureShards(ctx context.Context, d ops.Dispatcher, step int) (*Shards, error) {
	s := &Shards{Step: step, Metadata: map[string]string{}, tensors: map[string]*tensor.Tensor{}, sharded: map[string]sharding{}, processes: 1}
	values := map[string]ops.Handle{}
	err := vs.each(ctx, "capturing", func(name string, v ops.Variable) error {
		values[name] = readHere(d, v)
		return nil
	}, func(name string, v ops.Variable) error {
		t, err := values[name].Value(ctx)
		if err != nil {
			return err
		}
		if s.tensors[name] = t; !spansProcesses(v) {
			return nil
		}
		if len(s.sharded) == 0 {
			if s.process, s.processes, err = placeOf(ctx, ops.On(d, host)); err != nil {
				return err
			}
		}
		axis, length, _ := opsInside.Sharding(v)
		s.sharded[name] = sharding{axis, length}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// SaveShards is [Save] for a checkpoint that no process holds whole, and writes the same
// file. Every rank calls it with its process's shards. Rank 0 writes, and only it uses
// location: it takes the others' bytes 4 MiB at a time, and they wait for as long as ctx allows.
//
// If any rank fails before the last byte, all do, and the location holds its old content.
func SaveShards(ctx context.Context, r *collectives.Rank, location string, shards *Shards) error {
	return shards.save(ctx, r, func(c content) error {
		at, err := openFile(ctx, location)
		if err != nil {
			return err
		}
		defer at.close()
		return at.write(ctx, func() (content, error) { return c, nil })
	})
}

// SaveShards is [Series.Save] in the manner of the function [SaveShards]. Only rank 0 uses
// its series. It never replaces a whole file that another tool wrote.
func (s *Series) SaveShards(ctx context.Context, r *collectives.Rank, shards *Shards) error {
	return shards.save(ctx, r, func(c content) error {
		if err := s.check(ctx); err != nil {
			return err
		}
		return s.save(ctx, shards.Step, nil, func() (content, error) { return c, nil })
	})
}

// save calls write on rank 0 alone.
func (s *Shards) save(ctx context.Context, r *collectives.Rank, write func(content) error) error {
	err := apart(ctx, r, saveKey, func(own *collectives.Rank) error {
		if s == nil || s.tensors == nil {
			return errs.Invalid("the shards are nil or did not come from CaptureShards")
		}
		if err := (&Checkpoint{Step: s.Step, Tensors: s.tensors, Metadata: s.Metadata}).check(); err != nil {
			return err
		}
		p, err := s.plan(ctx, own)
		if err != nil {
			return err
		}
		if own.ID() != 0 {
			return p.follow(ctx)
		}
		return p.lead(ctx, write)
	})
	if err != nil {
		return fmt.Errorf("saving shards: %w", err)
	}
	return nil
}
