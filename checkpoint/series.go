package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
)

const stepPrefix = "step-"

var errNoSeries = errs.Invalid("the series is nil or did not come from OpenSeries")

// A Series is a directory with one file for each saved step. It touches no other
// file there. It is safe for concurrent use, also with other processes.
type Series struct {
	_ [0]func() // not comparable, so that any field can be added

	dir    place
	keep   int
	closed atomic.Bool

	mu      sync.Mutex
	skipped map[int]error   // by step
	others  map[string]bool // names that only begin like a step's
}

// OpenSeries opens a directory, which need not exist yet. Each save keeps the
// last keep whole steps, or all if keep is 0.
func OpenSeries(ctx context.Context, location string, keep int) (*Series, error) {
	if keep < 0 {
		return nil, errs.Invalid("a series cannot keep %d steps", keep)
	}
	dir, err := openPlace(ctx, location)
	if err != nil {
		return nil, err
	}
	return &Series{dir: dir.asFolder(), keep: keep, skipped: map[int]error{}}, nil
}

func (s *Series) file(step int) place { return s.dir.beside(fileName(step)) }

func fileName(step int) string { return fmt.Sprintf("%s%012d%s", stepPrefix, step, fileSuffix) }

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
// old. Only whole steps count among those that it keeps, so it reads them before
// it removes any. Steps after c's are neither counted nor removed.
//
// It replaces a file of c's step that Troupe wrote, or that is damaged. Any other
// file of that name, such as one that another tool has edited, stays, and the
// error is troupe.ErrAlreadyExists. So does one that cannot be read, with its error.
func (s *Series) Save(ctx context.Context, c *Checkpoint) error {
	if err := s.check(ctx); err != nil {
		return err
	}
	if err := c.check(); err != nil {
		return err
	}
	return s.save(ctx, c.Step, c, func() (content, error) { return encode(ctx, c) })
}

func (s *Series) save(ctx context.Context, step int, c *Checkpoint, prepare func() (content, error)) error {
	if err := s.checkReplaceable(ctx, step, c); err != nil {
		return err
	}
	if err := s.file(step).write(ctx, prepare); err != nil {
		return err
	}
	if s.note(step, nil); s.keep == 0 {
		return nil
	}
	return s.prune(ctx, step)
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
	others := map[string]bool{}
	for _, name := range names {
		step, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, prefix), fileSuffix))
		if err == nil && step >= 0 && s.file(step).name == name {
			steps = append(steps, step)
		} else if rest, ok := strings.CutPrefix(name, prefix); ok {
			entry, _, _ := strings.Cut(rest, "/") // a folder counts once
			others[stepPrefix+entry] = true
		}
	}
	slices.Sort(steps)
	steps = slices.Compact(steps)
	s.noteListing(steps, others)
	return steps, nil
}

// Load reads one step. A file that another tool has rewritten records no step, and
// gets the one in its name. A file that records another step is [ErrDamaged].
func (s *Series) Load(ctx context.Context, step int) (c *Checkpoint, err error) {
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	defer s.file(step).explain(ctx, "loading", &err)
	err = s.read(ctx, step, func(f *openedFile) (err error) {
		c, err = f.contents().readAll(ctx)
		return err
	})
	return c, err
}

// errOtherStep marks a file that may be whole, but was copied or renamed.
var errOtherStep = damaged("it holds step")

// open checks the header of a step's file, which has that step from then on.
func (s *Series) open(ctx context.Context, step int) (*openedFile, error) {
	f, err := s.file(step).openOne(ctx)
	if err != nil {
		return nil, err
	}
	if f.sealed && f.step != step {
		f.object.Close()
		return nil, fmt.Errorf("%w %d", errOtherStep, f.step)
	}
	f.step = step
	return f, nil
}

// read calls use with a step's file, and again with its successor if that cuts it short.
func (s *Series) read(ctx context.Context, step int, use func(*openedFile) error) error {
	return again(func() error {
		f, err := s.open(ctx, step)
		if err != nil {
			return err
		}
		defer f.object.Close()
		return use(f)
	})
}

// Latest loads the newest step that is whole. It passes over damaged files, which
// [Series.Skipped] then lists. Any other trouble is an error, such as a file that
// cannot be read, a later format or a store that does not answer.
//
// Only a series with no files gives troupe.ErrNotFound, so a program may then
// start afresh. If every file is damaged, the error matches [ErrDamaged].
func (s *Series) Latest(ctx context.Context) (c *Checkpoint, err error) {
	err = s.latest(ctx, func(step int) (err error) {
		c, err = s.Load(ctx, step)
		return err
	})
	return c, err
}

// latest tries the steps from the newest, until one is not damaged.
func (s *Series) latest(ctx context.Context, try func(step int) error) error {
	steps, err := s.Steps(ctx)
	if err != nil {
		return err
	}
	if len(steps) == 0 {
		return errs.New(errs.NotFound, "there is no checkpoint in %q%s", s.dir, s.mentionSkipped())
	}
	var newestDamage error
	for len(steps) > 0 {
		step := steps[len(steps)-1]
		switch err := try(step); {
		case err == nil:
			s.note(step, nil)
			return nil
		case errors.Is(err, ErrDamaged):
			s.note(step, err)
			steps, newestDamage = steps[:len(steps)-1], cmp.Or(newestDamage, err)
		case errors.Is(err, errs.NotFound):
			// A writer has removed it, so there is a newer one.
			now, listErr := s.Steps(ctx)
			if listErr != nil {
				return listErr
			}
			if len(now) == 0 || slices.Contains(now, step) {
				return errs.New(errs.Unavailable, "a step is listed but missing: %v", err)
			}
			steps = now
		default:
			return err
		}
	}
	return fmt.Errorf("no checkpoint is whole: %w", newestDamage)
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
