package checkpoint_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

func stepName(step int) string { return fmt.Sprintf("step-%012d.safetensors", step) }

func put(t *testing.T, dir, name string, content []byte) {
	t.Helper()
	is(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700), nil)
	is(t, os.WriteFile(filepath.Join(dir, name), content, 0o600), nil)
}

func bytesOf(t *testing.T, c *checkpoint.Checkpoint) []byte {
	file := tempFile(t)
	is(t, checkpoint.Save(t.Context(), file, c), nil)
	return must(os.ReadFile(file))
}

func flipLast(b []byte) []byte { return append(slices.Clone(b[:len(b)-1]), ^b[len(b)-1]) }

// edited is a file as another tool leaves it, with none of Troupe's keys.
var edited = fileOf(`{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}`, "\x07")

func hasSteps(t *testing.T, s *checkpoint.Series, want ...int) {
	t.Helper()
	if got := must(s.Steps(t.Context())); !slices.Equal(got, want) {
		t.Errorf("got the steps %v, want %v", got, want)
	}
}

func skips(t *testing.T, s *checkpoint.Series, want ...string) {
	t.Helper()
	var got []string
	for _, f := range s.Skipped() {
		if got = append(got, f.Name); !strings.Contains(f.Err.Error(), f.Name) {
			t.Errorf("the reason for %s does not name it: %v", f.Name, f.Err)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("skipped %q, want %q", got, want)
	}
}

func TestAStepThatAnotherToolRewroteIsStillThatStep(t *testing.T) {
	dir := t.TempDir()
	s := seriesOf(t, dir, 2, 100, 200)
	put(t, dir, stepName(200), edited)
	want := &checkpoint.Checkpoint{Step: 200, Tensors: tensors{"w": must(tensor.Wrap([]uint8{7}, 1))}}
	same(t, must(s.Latest(t.Context())), want)
	same(t, must(s.Load(t.Context(), 200)), want)
	skips(t, s)

	is(t, s.Save(t.Context(), pair(300, 1)), nil)
	hasSteps(t, s, 200, 300)
	is(t, s.Save(t.Context(), want), nil) // which loses nothing
	loads(t, filepath.Join(dir, stepName(200)), want)
}

func TestASaveReplacesOnlyItsOwnStepOrDamage(t *testing.T) {
	for name, c := range map[string]struct {
		content []byte
		want    error
	}{
		"its own":         {bytesOf(t, pair(5, 2)), nil},
		"damaged":         {flipLast(bytesOf(t, pair(5, 2))), nil},
		"empty":           {nil, nil},
		"edited, and cut": {edited[:len(edited)-1], nil},
		"edited":          {edited, errs.AlreadyExists},
		"another step":    {bytesOf(t, pair(6, 1)), errs.AlreadyExists},
		"a later format":  {laterVersion, errs.FailedPrecondition},
		"a type we lack":  {fileOf(`{"w":{"dtype":"C64","shape":[],"data_offsets":[0,8]}}`, "realimag"), errs.InvalidArgument},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s := seriesOf(t, dir, 1, 4)
			put(t, dir, stepName(5), c.content)
			is(t, s.Save(t.Context(), pair(5, 1)), c.want)
			if c.want == nil {
				same(t, must(s.Latest(t.Context())), pair(5, 1))
			} else if hasSteps(t, s, 4, 5); !bytes.Equal(must(os.ReadFile(filepath.Join(dir, stepName(5)))), c.content) {
				t.Error("the file has changed")
			}
		})
	}
}

func TestOnlyWholeStepsCountAmongThoseKept(t *testing.T) {
	testenv.Slow(t)
	large := bytesOf(t, pair(2, 3<<20)) // more than is checked at once
	for name, c := range map[string]struct {
		content      []byte
		why          error
		goesWhenOld  bool
		countsAsStep bool
	}{
		"whole":          {large, nil, true, true},
		"edited":         {edited, nil, true, true},
		"a flipped byte": {flipLast(large), checkpoint.ErrDamaged, true, false},
		"empty":          {nil, checkpoint.ErrDamaged, true, false},
		"another step":   {bytesOf(t, pair(9, 1)), checkpoint.ErrDamaged, false, false},
		"a later format": {laterVersion, errs.FailedPrecondition, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s := seriesOf(t, dir, 2, 1, 2)
			put(t, dir, stepName(2), c.content)
			if is(t, s.Save(t.Context(), pair(3, 1)), nil); c.countsAsStep {
				hasSteps(t, s, 2, 3)
				skips(t, s)
			} else {
				hasSteps(t, s, 1, 2, 3)
				skips(t, s, stepName(2))
				is(t, s.Skipped()[0].Err, c.why)
			}
			if is(t, s.Save(t.Context(), pair(4, 1)), nil); c.goesWhenOld {
				hasSteps(t, s, 3, 4)
				skips(t, s)
			} else {
				hasSteps(t, s, 2, 3, 4)
				skips(t, s, stepName(2))
			}
		})
	}
}

// guarded is the local disk, with some names that may not be opened. It lists
// every name twice.
type guarded struct {
	watched
	refuses func(name string) bool
}

func (g guarded) Open(ctx context.Context, name string) (checkpoint.Object, error) {
	if g.refuses(filepath.Base(name)) {
		return nil, errs.New(errs.FailedPrecondition, "access denied")
	}
	return g.watched.Open(ctx, name)
}

func (g guarded) List(ctx context.Context, prefix string) ([]string, error) {
	names, err := g.watched.List(ctx, prefix)
	return slices.Repeat(names, 2), err
}

func TestAFileThatCannotBeReadIsNeitherPassedOverNorLost(t *testing.T) {
	disk, _, err := checkpoint.OpenStore(t.Context(), ".")
	refuses := func(name string) bool { return name == stepName(2) }
	s := seriesOf(t, mount(guarded{watched{must(disk, err), func(string) {}}, refuses})+filepath.ToSlash(t.TempDir()), 2, 1, 2)
	is(t, failure(s.Latest(t.Context())), errs.FailedPrecondition, "access denied")
	is(t, s.Save(t.Context(), pair(2, 1)), errs.FailedPrecondition, "not replaced", "access denied")
	is(t, s.Save(t.Context(), pair(3, 1)), nil)
	hasSteps(t, s, 1, 2, 3)
	is(t, s.Save(t.Context(), pair(4, 1)), nil)
	hasSteps(t, s, 2, 3, 4)
	skips(t, s, stepName(2))
}

func TestSkippedListsWhatLatestPassedOver(t *testing.T) {
	dir := t.TempDir()
	s := seriesOf(t, dir, 0)
	put(t, dir, "step-7.safetensors", bytesOf(t, pair(7, 1)))
	is(t, failure(s.Latest(t.Context())), errs.NotFound, "step-7.safetensors")

	is(t, s.Save(t.Context(), pair(1, 1)), nil)
	put(t, dir, stepName(2), flipLast(bytesOf(t, pair(2, 1))))
	put(t, dir, stepName(3), bytesOf(t, pair(1, 1)))
	put(t, dir, stepName(4)+".bak", bytesOf(t, pair(4, 1)))
	put(t, dir, stepName(5)+"/a", nil)
	put(t, dir, stepName(5)+"/b", nil)
	put(t, dir, "notes.txt", nil)
	same(t, must(s.Latest(t.Context())), pair(1, 1))
	skips(t, s, stepName(2), stepName(3), stepName(4)+".bak", stepName(5), "step-7.safetensors")
	is(t, s.Skipped()[0].Err, checkpoint.ErrDamaged, "checksum")
	is(t, s.Skipped()[1].Err, checkpoint.ErrDamaged, "holds step 1")
	is(t, s.Save(t.Context(), pair(5, 1)), errs.InvalidArgument, "directory")

	is(t, s.Save(t.Context(), pair(2, 1)), nil)
	is(t, os.Remove(filepath.Join(dir, stepName(3))), nil)
	is(t, os.RemoveAll(filepath.Join(dir, stepName(5))), nil)
	same(t, must(s.Latest(t.Context())), pair(2, 1))
	skips(t, s, stepName(4)+".bak", "step-7.safetensors")
}
