package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	stepPrefix = "step-"
	stepSuffix = ".safetensors"
)

var errNoSeries = errs.Invalid("the series is nil or did not come from OpenSeries")

// A Series is a directory with one file for each saved step. It touches no other
// file there. It is safe for concurrent use, also with other processes.
type Series struct {
	_ [0]func() // not comparable, so that any field can be added

	dir    place
	keep   int
	closed atomic.Bool
}

// OpenSeries opens a directory, which need not exist yet. Each save keeps the
// last keep steps, or all if keep is 0.
func OpenSeries(ctx context.Context, location string, keep int) (*Series, error) {
	if keep < 0 {
		return nil, errs.Invalid("a series cannot keep %d steps", keep)
	}
	dir, err := openPlace(ctx, location)
	if err != nil {
		return nil, err
	}
	if dir.name != "" && !strings.HasSuffix(dir.name, "/") {
		dir.name += "/"
	}
	return &Series{dir: dir, keep: keep}, nil
}

func (s *Series) file(step int) place {
	at := s.dir
	at.name += fmt.Sprintf("%s%012d%s", stepPrefix, step, stepSuffix)
	return at
}

func (s *Series) check(ctx context.Context) error {
	switch {
	case s == nil || s.dir.store == nil:
		return errNoSeries
	case s.closed.Load():
		return errs.New(errs.FailedPrecondition, "the series is closed")
	}
	return checkContext(ctx)
}

// Save writes c under its step, and only then removes the steps that are too
// old. Steps after c's are neither counted nor removed.
func (s *Series) Save(ctx context.Context, c *Checkpoint) error {
	if err := s.check(ctx); err != nil {
		return err
	}
	if err := c.check(); err != nil {
		return err
	}
	if err := s.file(c.Step).save(ctx, c); err != nil || s.keep == 0 {
		return err
	}
	return s.prune(ctx, c.Step)
}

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
	for _, step := range steps[:max(earlier+1-s.keep, 0)] {
		if err := deleter.Delete(ctx, s.file(step).name); err != nil && !errors.Is(err, errs.NotFound) {
			return err
		}
	}
	return nil
}

// Steps lists the steps that have a file, whole or not, ascending.
func (s *Series) Steps(ctx context.Context) (steps []int, err error) {
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	defer s.dir.explain(ctx, "listing", &err)
	lister, err := need[Lister](s.dir, "List")
	if err != nil {
		return nil, err
	}
	prefix := s.dir.name + stepPrefix
	names, err := lister.List(ctx, prefix)
	if errors.Is(err, errs.NotFound) { // which from Latest must mean only that nothing was saved yet
		return nil, errs.New(errs.FailedPrecondition, "%v", err)
	} else if err != nil {
		return nil, err
	}
	for _, name := range names {
		step, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, prefix), stepSuffix))
		if err == nil && step >= 0 && s.file(step).name == name {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	return steps, nil
}

// Load reads one step.
func (s *Series) Load(ctx context.Context, step int) (*Checkpoint, error) {
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	c, err := s.file(step).load(ctx)
	if err == nil && c.Step != step {
		return nil, fmt.Errorf("loading %q: %w", s.file(step), damaged("it holds step %d", c.Step))
	}
	return c, err
}

// Latest loads the newest step that is whole. It passes over damaged files, but
// no other trouble, such as a store that does not answer.
//
// Only a series with no files gives troupe.ErrNotFound, so a program may then
// start afresh. If every file is damaged, the error matches [ErrDamaged].
func (s *Series) Latest(ctx context.Context) (*Checkpoint, error) {
	steps, err := s.Steps(ctx)
	if err != nil {
		return nil, err
	}
	if len(steps) == 0 {
		return nil, errs.New(errs.NotFound, "there is no checkpoint in %q", s.dir)
	}
	var newestDamage error
	for len(steps) > 0 {
		c, err := s.Load(ctx, steps[len(steps)-1])
		switch {
		case errors.Is(err, ErrDamaged):
			steps, newestDamage = steps[:len(steps)-1], cmp.Or(newestDamage, err)
		case errors.Is(err, errs.NotFound):
			// A writer has removed it, so there is a newer one.
			now, listErr := s.Steps(ctx)
			if listErr != nil {
				return nil, listErr
			}
			if len(now) == 0 || slices.Contains(now, steps[len(steps)-1]) {
				return nil, errs.New(errs.Unavailable, "a step is listed but missing: %v", err)
			}
			steps = now
		default:
			return c, err
		}
	}
	return nil, fmt.Errorf("no checkpoint is whole: %w", newestDamage)
}

// Close releases the store. Closing twice is harmless.
func (s *Series) Close() error {
	if s == nil || s.dir.store == nil {
		return errNoSeries
	}
	if s.closed.Swap(true) {
		return nil
	}
	return s.dir.close()
}
