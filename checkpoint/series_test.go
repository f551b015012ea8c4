package checkpoint_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
)

func seriesOf(t *testing.T, dir string, keep int, steps ...int) *checkpoint.Series {
	t.Helper()
	s := must(checkpoint.OpenSeries(t.Context(), dir, keep))
	t.Cleanup(func() { is(t, s.Close(), nil) })
	for _, step := range steps {
		is(t, s.Save(t.Context(), pair(step, 1)), nil)
	}
	return s
}

func TestASeriesKeepsTheLastSteps(t *testing.T) {
	strangers := []string{"notes.txt", "step-1.safetensors", "step--00000000001.safetensors", "step-000000000001.safetensors.bak"}
	for _, c := range []struct {
		keep        int
		saved, left []int
	}{
		{0, []int{0, 5, 10}, []int{0, 5, 10}},
		{2, []int{8, 9, 10, 11}, []int{10, 11}},
		{2, []int{8, 9, 9}, []int{8, 9}},
		{1, []int{50, 10, 20}, []int{20, 50}},
		{2, []int{5, 999_999_999_999, 1_000_000_000_000}, []int{999_999_999_999, 1_000_000_000_000}},
	} {
		dir := t.TempDir()
		for _, name := range strangers {
			is(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600), nil)
		}
		s := seriesOf(t, dir, c.keep, c.saved...)
		if got := must(s.Steps(t.Context())); !slices.Equal(got, c.left) || len(filesIn(dir)) != len(c.left)+len(strangers) {
			t.Errorf("%v: got the steps %v among %q", c, got, filesIn(dir))
		}
		same(t, must(s.Latest(t.Context())), pair(slices.Max(c.left), 1))
		same(t, must(s.Load(t.Context(), c.left[0])), pair(c.left[0], 1))
	}
}

func TestLatestPassesOverDamageAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	s := seriesOf(t, dir, 0, 1, 2, 3, 4)
	change := func(step int, edit func([]byte) []byte) {
		file := filepath.Join(dir, filesIn(dir)[step-1])
		is(t, os.WriteFile(file, edit(must(os.ReadFile(file))), 0o600), nil)
	}
	cut := func(b []byte) []byte { return b[:len(b)-1] }

	change(4, cut)
	is(t, failure(s.Load(t.Context(), 4)), checkpoint.ErrDamaged, "step-000000000004")
	change(3, func(b []byte) []byte { return append(cut(b), 0) })
	change(2, func([]byte) []byte { return must(os.ReadFile(version1)) }) // whole, but of another step
	same(t, must(s.Latest(t.Context())), pair(1, 1))

	change(1, cut)
	is(t, failure(s.Latest(t.Context())), checkpoint.ErrDamaged, "no checkpoint is whole", "step-000000000004")

	is(t, s.Save(t.Context(), pair(1, 1)), nil)
	change(2, func([]byte) []byte { return laterVersion })
	is(t, failure(s.Latest(t.Context())), errs.FailedPrecondition, "version 2")
}

func TestLatestFollowsAWriterThatRemovesWhatItListed(t *testing.T) {
	dir := t.TempDir()
	writer, step := seriesOf(t, dir, 1, 1), 1
	reader := seriesOf(t, watch(func(event string) {
		if event == "open" && step < 3 {
			step++
			is(t, writer.Save(t.Context(), pair(step, 1)), nil)
		}
	})+filepath.ToSlash(dir), 0)
	same(t, must(reader.Latest(t.Context())), pair(3, 1))
}

func TestMisuseOfASeriesIsAnError(t *testing.T) {
	is(t, failure(checkpoint.OpenSeries(t.Context(), t.TempDir(), -1)), errs.InvalidArgument, "-1")
	is(t, failure(seriesOf(t, version1, 1).Latest(t.Context())), errs.InvalidArgument, "not a directory")
	s := seriesOf(t, t.TempDir(), 1, 1)
	is(t, s.Save(t.Context(), nil), errs.InvalidArgument)
	is(t, failure(s.Load(t.Context(), 2)), errs.NotFound)
	is(t, s.Close(), nil)
	is(t, s.Save(t.Context(), pair(2, 1)), errs.FailedPrecondition, "is closed")
}

func TestWhatAFailedOpenReturnsRefusesEveryCall(t *testing.T) {
	ctx := t.Context()
	for _, s := range []*checkpoint.Series{nil, {}} {
		for _, err := range []error{s.Save(ctx, sample()), failure(s.Latest(ctx)), failure(s.Load(ctx, 1)), failure(s.Steps(ctx)), s.Close()} {
			is(t, err, errs.InvalidArgument, "the series is nil")
		}
	}
	for _, f := range []*checkpoint.File{nil, {}} {
		_, _, described := f.Describe("w")
		for _, err := range []error{described, failure(f.Tensor(ctx, "w")), f.Close()} {
			is(t, err, errs.InvalidArgument, "the file is nil")
		}
		if f.Step() != 0 || f.Metadata() != nil || f.Names() != nil {
			t.Errorf("it has step %d, %v and %v", f.Step(), f.Metadata(), f.Names())
		}
	}
}
