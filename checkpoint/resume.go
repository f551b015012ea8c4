package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

const openKey = "troupe.checkpoint.OpenLatest"

// OpenLatest is [Series.Latest] for ranks that each read a part, as with
// [Variables.RestoreFile]. Every rank calls it, and all get the same step or an error.
// Close the file before the series.
//
// Rank 0 chooses: to know that a step is whole it reads all of it, 16 MiB at a time,
// while the others wait for as long as ctx allows. They get troupe.ErrNotFound only if it does.
func (s *Series) OpenLatest(ctx context.Context, r *collectives.Rank) (*File, error) {
	var f *openedFile
	err := apart(ctx, r, openKey, func(own *collectives.Rank) (err error) {
		if err = s.check(ctx); err != nil {
			return err
		}
		if own.ID() == 0 {
			f, err = s.choose(ctx, own)
		} else {
			f, err = s.openChosen(ctx, own)
		}
		if err != nil {
			return err
		}
		ctx, cancel := patient(ctx)
		defer cancel()
		return collectives.Barrier(ctx, own)
	})
	if err == nil {
		return &File{at: s.file(f.step), contents: f.contents(), ofSeries: true}, nil
	}
	if f != nil {
		f.object.Close()
	}
	return nil, fmt.Errorf("opening the latest step: %w", err)
}

// noStep is what rank 0 announces of an empty series.
const noStep = -1

func (s *Series) choose(ctx context.Context, r *collectives.Rank) (f *openedFile, err error) {
	err = s.latest(ctx, func(step int) (err error) {
		defer s.file(step).explain(ctx, "checking", &err)
		return again(func() error {
			found, err := s.open(ctx, step)
			if err != nil {
				return err
			}
			if err := found.verify(ctx); err != nil {
				found.object.Close()
				return err
			}
			f = found
			return nil
		})
	})
	switch {
	case err == nil:
		return f, collectives.Broadcast(ctx, r, []int64{int64(f.step), f.digest()}, 0)
	case !errors.Is(err, errs.NotFound):
		return nil, err
	}
	if err := collectives.Broadcast(ctx, r, []int64{noStep, 0}, 0); err != nil {
		return nil, err
	}
	return nil, agreed{err}
}

func (s *Series) openChosen(ctx context.Context, r *collectives.Rank) (f *openedFile, err error) {
	chosen := make([]int64, 2)
	if err := awaitFirst(ctx, r, chosen); err != nil {
		return nil, err
	}
	step := int(chosen[0])
	if step == noStep {
		return nil, agreed{errs.New(errs.NotFound, "rank 0 has found no checkpoint")}
	}
	defer s.file(step).explain(ctx, "opening", &err)
	f, err = s.open(ctx, step)
	if errors.Is(err, errs.NotFound) || err == nil && f.digest() != chosen[1] { // which is no reason to start afresh
		err = errs.New(errs.FailedPrecondition, "rank %d does not see the file that rank 0 does: all need the same directory", r.ID())
	}
	return f, err
}

// digest tells one file from another, as far as their headers do.
func (h *header) digest() int64 { return digest(h.entries, h.metadata) }
