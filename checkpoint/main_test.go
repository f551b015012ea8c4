package checkpoint_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

// roles are the programs that tests run as processes of their own.
var roles = map[string]func(args []string) error{}

const roleVariable = "TROUPE_TEST_ROLE"

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		if err := roles[role](os.Args[1:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

func command(t *testing.T, role string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, testenv.ChildRace)
	return cmd
}

type tensors = map[string]*tensor.Tensor

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func failure[T any](_ T, err error) error { return err }

// is checks an error's kind, which is nil for none, and that it says all of parts.
func is(t testing.TB, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q does not say %q", err, part)
		}
	}
}

func equal(a, b *checkpoint.Checkpoint) bool {
	return a != nil && a.Step == b.Step && maps.Equal(a.Metadata, b.Metadata) && maps.EqualFunc(a.Tensors, b.Tensors, tensor.Equal)
}

func same(t testing.TB, got, want *checkpoint.Checkpoint) {
	t.Helper()
	if !equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func loads(t testing.TB, location string, want *checkpoint.Checkpoint) {
	t.Helper()
	got, err := checkpoint.Load(t.Context(), location)
	is(t, err, nil)
	same(t, got, want)
}

// pair is a checkpoint in which a and b hold only the step.
func pair(step, length int) *checkpoint.Checkpoint {
	values := must(tensor.Wrap(slices.Repeat([]float32{float32(step)}, length), length))
	return &checkpoint.Checkpoint{Step: step, Tensors: tensors{"a": values, "b": values}}
}

func tempFile(t testing.TB) string { return filepath.Join(t.TempDir(), "file.safetensors") }

func filesIn(dir string) (names []string) {
	for _, e := range must(os.ReadDir(dir)) {
		names = append(names, e.Name())
	}
	return names
}

// fileOf puts a header and elements together, as another tool might.
func fileOf(header, elements string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+elements...)
}

var schemes atomic.Int32

// mount registers a store, and returns a location that names can follow.
func mount(store checkpoint.Store) string {
	scheme := fmt.Sprint("test", schemes.Add(1))
	if err := checkpoint.Register(scheme, func(context.Context, *url.URL) (checkpoint.Store, error) { return store, nil }); err != nil {
		panic(err)
	}
	return scheme + "://bucket/"
}

// memory is the least that a store can be: it has one content under every name.
type memory struct {
	content []byte
	read    int
}

func (m *memory) Open(context.Context, string) (checkpoint.Object, error) { return m, nil }
func (m *memory) Size() int64                                             { return int64(len(m.content)) }
func (m *memory) Close() error                                            { return nil }

func (m *memory) ReadAt(_ context.Context, p []byte, offset int64) (int, error) {
	m.read += len(p)
	return bytes.NewReader(m.content).ReadAt(p, offset)
}

// rewritable is a memory that can be saved to.
type rewritable struct{ memory }

func (r *rewritable) Write(_ context.Context, _ string, content io.Reader) (err error) {
	r.content, err = io.ReadAll(content)
	return err
}

// watched is the local disk, with a call of before at each thing that a save
// does to it. Content goes to the disk in pieces of 64 bytes.
type watched struct {
	checkpoint.Store
	before func(event string)
}

func watch(before func(event string)) string {
	disk, _, err := checkpoint.OpenStore(context.Background(), ".")
	return mount(watched{must(disk, err), before})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (w watched) Open(ctx context.Context, name string) (checkpoint.Object, error) {
	w.before("open")
	return w.Store.Open(ctx, name)
}

func (w watched) Write(ctx context.Context, name string, content io.Reader) error {
	return w.Store.(checkpoint.Writer).Write(ctx, name, readerFunc(func(p []byte) (int, error) {
		w.before("write")
		return content.Read(p[:64])
	}))
}

func (w watched) List(ctx context.Context, prefix string) ([]string, error) {
	w.before("list")
	return w.Store.(checkpoint.Lister).List(ctx, prefix)
}

func (w watched) Delete(ctx context.Context, name string) error {
	w.before("delete")
	return w.Store.(checkpoint.Deleter).Delete(ctx, name)
}
