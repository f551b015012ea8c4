package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

// This file decides which of a series' files a save may replace or remove.

// isBroken reports whether err shows that a file is no whole step, of any number.
func isBroken(err error) bool { return errors.Is(err, ErrDamaged) && !errors.Is(err, errOtherStep) }

var errEdited = errors.New("another tool wrote it")

// checkReplaceable returns why a step must not be saved over what has its name. c is
// what would be saved, or nil if no process has all of that.
func (s *Series) checkReplaceable(ctx context.Context, step int, c *Checkpoint) (err error) {
	at, opened := s.file(step), false
	defer at.explain(ctx, "saving", &err)
	if _, err := need[Writer](at, "Write"); err != nil {
		return err
	}
	err = s.read(ctx, step, func(f *openedFile) error {
		if opened = true; f.sealed {
			return nil
		}
		if err := f.verify(ctx); err != nil {
			return err
		}
		if c != nil && f.holds(ctx, c) {
			return nil
		}
		return errEdited
	})
	switch {
	case err == nil || isBroken(err) || errors.Is(err, errs.NotFound):
		return nil
	case errors.Is(err, errEdited) || errors.Is(err, errOtherStep):
		return errs.New(errs.AlreadyExists, "a file that may be the only copy of its content has that name: move or delete it (%v)", err)
	}
	// A store that may not be read refuses to open even what it lacks.
	if lister, ok := at.store.(Lister); ok && !opened {
		if names, listErr := lister.List(ctx, at.name); listErr == nil && !slices.Contains(names, at.name) {
			return nil
		}
	}
	return fmt.Errorf("it may hold a whole step, which cannot be checked, so it is not replaced: %w", err)
}

// holds reports whether the file has c's tensors and metadata, and no others.
func (f *openedFile) holds(ctx context.Context, c *Checkpoint) bool {
	if len(f.entries) != len(c.Tensors) || !maps.Equal(f.metadata, c.Metadata) {
		return false
	}
	for _, e := range f.inFileOrder() {
		if t, err := f.readTensor(ctx, e); err != nil || !tensor.Equal(t, c.Tensors[e.name]) {
			return false
		}
	}
	return true
}

// prune removes what is older than the last s.keep whole steps up to saved. It
// leaves a file that it cannot tell to be either a step of that number or broken.
func (s *Series) prune(ctx context.Context, saved int) (err error) {
	defer s.dir.explain(ctx, fmt.Sprintf("step %d is saved, but old ones remain in", saved), &err)
	deleter, err := need[Deleter](s.dir, "Delete")
	if err != nil {
		return err
	}
	steps, err := s.Steps(ctx)
	if err != nil {
		return err
	}
	earlier, _ := slices.BinarySearch(steps, saved)
	wanted := s.keep - 1
	for i, step := range slices.Backward(steps[:earlier]) {
		if i < wanted {
			break // all the rest stay, whole or not
		}
		err := s.read(ctx, step, func(f *openedFile) error {
			if wanted == 0 {
				return nil
			}
			return f.verify(ctx)
		})
		if ended := errs.FromContext(ctx); ended != nil {
			return ended
		}
		switch {
		case wanted == 0 && (err == nil || isBroken(err)):
			if err := deleter.Delete(ctx, s.file(step).name); err != nil && !errors.Is(err, errs.NotFound) {
				return err
			}
			err = nil
		case err == nil:
			wanted--
		case errors.Is(err, errs.NotFound): // another saver has removed it
			err = nil
		}
		s.file(step).explain(ctx, "checking", &err)
		s.note(step, err)
	}
	return nil
}
