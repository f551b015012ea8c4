// Package storetest is the suite that every checkpoint store must pass.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sync/errgroup"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

// Run tests an empty store. locate gives the location of a name in it.
func Run(t *testing.T, locate func(name string) string) {
	for name, test := range map[string]func(*fixture){
		"ranges":     readsRanges,
		"missing":    reportsWhatIsMissing,
		"replacing":  replacesAndDeletes,
		"unfinished": hidesUnfinishedWrites,
		"listing":    listsPastOnePage,
		"series":     keepsASeries,
		"model":      servesAModelsFolder,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, location: locate(name + "/"), locate: func(file string) string { return locate(name + file) }}
			store, dir, err := checkpoint.OpenStore(t.Context(), f.location)
			f.is(err, nil)
			if c, ok := store.(io.Closer); ok {
				defer func() { f.is(c.Close(), nil) }()
			}
			f.store, f.dir = store.(complete), dir
			test(f)
		})
	}
}

type complete interface {
	checkpoint.Store
	checkpoint.Writer
	checkpoint.Lister
	checkpoint.Deleter
}

type fixture struct {
	*testing.T
	store         complete
	location, dir string
	locate        func(suffix string) string // adds to the folder's name, with no slash between
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got the error %v, want %v", err, want)
	}
}

func (f *fixture) write(name, content string) error {
	return f.store.Write(f.Context(), f.dir+name, strings.NewReader(content))
}

func (f *fixture) read(name string) (string, error) {
	object, err := f.store.Open(f.Context(), f.dir+name)
	if err != nil {
		return "", err
	}
	defer object.Close()
	content := make([]byte, object.Size())
	_, err = object.ReadAt(f.Context(), content, 0)
	return string(content), err
}

// holds may be called on any goroutine.
func (f *fixture) holds(name, want string) {
	f.Helper()
	if got, err := f.read(name); err != nil || got != want {
		f.Errorf("%s holds %.20q, with the error %v, want %q", name, got, err, want)
	}
}

func (f *fixture) lists(prefix string, want ...string) {
	f.Helper()
	got, err := f.store.List(f.Context(), f.dir+prefix)
	for i := range got {
		got[i] = strings.TrimPrefix(got[i], f.dir)
	}
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		f.Errorf("%q lists %d names, %.200s, with the error %v, want %d", prefix, len(got), fmt.Sprint(got), err, len(want))
	}
}

func readsRanges(f *fixture) {
	f.is(f.write("path/to/digits", "0123456789"), nil)
	object, err := f.store.Open(f.Context(), f.dir+"path/to/digits")
	f.is(err, nil)
	defer object.Close()
	for offset, want := range map[int64]struct {
		text string
		err  error
	}{0: {"012345", nil}, 4: {"456789", nil}, 6: {"6789", io.EOF}, 10: {"", io.EOF}, 99: {"", io.EOF}} {
		p := make([]byte, 6)
		if n, err := object.ReadAt(f.Context(), p, offset); string(p[:n]) != want.text || err != want.err {
			f.Errorf("at %d: got %q and the error %v, want %v", offset, p[:n], err, want)
		}
	}
	_, err = object.ReadAt(f.Context(), make([]byte, 1), -1)
	f.is(err, errs.InvalidArgument)
	ended, cancel := context.WithCancel(f.Context())
	cancel()
	_, err = object.ReadAt(ended, make([]byte, 1), 0)
	f.is(err, context.Canceled)
}

func reportsWhatIsMissing(f *fixture) {
	_, err := f.read("nothing")
	f.is(err, errs.NotFound)
	f.is(f.store.Delete(f.Context(), f.dir+"nothing"), errs.NotFound)
	f.lists("")

	_, err = f.store.Open(f.Context(), "")
	f.is(err, errs.InvalidArgument)
	f.is(f.store.Write(f.Context(), "", strings.NewReader("x")), errs.InvalidArgument)
	_, err = checkpoint.Load(f.Context(), f.location)
	f.is(err, errs.InvalidArgument)
}

func replacesAndDeletes(f *fixture) {
	const name = "größe 100% + more"
	for _, content := range []string{"a long first content", "short", ""} {
		f.is(f.write(name, content), nil)
		f.holds(name, content)
	}
	f.lists("", name)
	f.is(f.store.Delete(f.Context(), f.dir+name), nil)
	_, err := f.read(name)
	f.is(err, errs.NotFound)
	f.lists("")
}

// An interlude is an empty reader that does something when it is reached.
type interlude func()

func (do interlude) Read([]byte) (int, error) {
	do()
	return 0, io.EOF
}

func hidesUnfinishedWrites(f *fixture) {
	f.is(f.write("file", "old"), nil)
	unchanged := func() {
		f.holds("file", "old")
		f.lists("", "file")
	}
	for _, size := range []int{10, testenv.Size(20<<20, 2<<20)} { // in full, the second is uploaded in parts
		start := make([]byte, size)
		for _, name := range []string{"file", "new"} {
			ctx, cancel := context.WithCancel(f.Context())
			content := io.MultiReader(bytes.NewReader(start), interlude(unchanged), interlude(cancel))
			f.is(f.store.Write(ctx, f.dir+name, content), context.Canceled)
			unchanged()

			// Careless code takes this error for the end.
			content = io.MultiReader(bytes.NewReader(start), iotest.ErrReader(io.ErrUnexpectedEOF))
			f.is(f.store.Write(f.Context(), f.dir+name, content), io.ErrUnexpectedEOF)
			unchanged()
		}
	}
}

func listsPastOnePage(f *fixture) {
	names := []string{"a/below/deep"}
	for i := range testenv.Size(2500, 1100) { // a page has 1000
		names = append(names, fmt.Sprintf("a/n%04d", i))
	}
	var writes errgroup.Group
	writes.SetLimit(16)
	for _, name := range append([]string{"b/n0000", "bc"}, names...) {
		writes.Go(func() error { return f.write(name, "x") })
	}
	f.is(writes.Wait(), nil)
	f.lists("a/", names...)
	f.lists("a/n", names[1:]...)
	f.lists("b", "b/n0000", "bc")
	f.lists(fmt.Sprintf("a/n%03d", len(names)/10-1), names[len(names)-10:]...)
	f.lists("c")
}

func keepsASeries(f *fixture) {
	series, err := checkpoint.OpenSeries(f.Context(), f.location, 2)
	f.is(err, nil)
	defer series.Close()
	_, err = series.Latest(f.Context())
	f.is(err, errs.NotFound)

	saved := map[int]*tensor.Tensor{}
	for step, length := range []int{1, 5 << 20, 1} {
		values := make([]int32, length)
		for i := range values {
			values[i] = int32(i + step)
		}
		saved[step], err = tensor.Wrap(values, len(values))
		f.is(err, nil)
		f.is(series.Save(f.Context(), &checkpoint.Checkpoint{Step: step, Tensors: map[string]*tensor.Tensor{"w": saved[step]}}), nil)
	}
	const older, newest = "step-000000000001.safetensors", "step-000000000002.safetensors"
	f.lists("", older, newest)
	latestIs := func(step int) {
		f.Helper()
		c, err := series.Latest(f.Context())
		f.is(err, nil)
		if c.Step != step || !tensor.Equal(c.Tensors["w"], saved[step]) {
			f.Errorf("got step %d with %v, want step %d", c.Step, c.Tensors["w"], step)
		}
	}
	latestIs(2)
	whole, err := f.read(newest)
	f.is(err, nil)
	f.is(f.write(newest, whole[:len(whole)-1]), nil)
	latestIs(1)
	if skipped := series.Skipped(); len(skipped) != 1 || skipped[0].Name != newest {
		f.Errorf("skipped %v, want only %s", skipped, newest)
	}

	// The damaged step does not count as one of the two.
	f.is(series.Save(f.Context(), &checkpoint.Checkpoint{Step: 3, Tensors: map[string]*tensor.Tensor{"w": saved[0]}}), nil)
	f.lists("", older, newest, "step-000000000003.safetensors")
}

func servesAModelsFolder(f *fixture) {
	weights := map[string]*tensor.Tensor{"w": tensor.Vector([]int32{1, 2, 3})}
	f.is(checkpoint.Save(f.Context(), f.locate("/part"), &checkpoint.Checkpoint{Tensors: weights}), nil)
	f.is(f.write("unet.safetensors.index.json", `{"weight_map": {"w": "part"}}`), nil)

	model, err := checkpoint.Open(f.Context(), f.locate(""))
	f.is(err, nil)
	defer model.Close()
	part, err := model.Slice(f.Context(), "w", 0, 1, 3)
	if f.is(err, nil); !tensor.Equal(part, tensor.Vector([]int32{2, 3})) {
		f.Errorf("got %v", part)
	}
	_, err = checkpoint.Load(f.Context(), f.locate("/absent"))
	f.is(err, errs.NotFound)
}
