package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

var errNoFile = errs.Invalid("the file is nil or did not come from Open")

// A File is an open checkpoint, of which only the header has been read. It is
// safe for concurrent use.
type File struct {
	at     place
	object Object
	header header
	closed atomic.Bool
}

// Open reads and checks a file's header.
func Open(ctx context.Context, location string) (f *File, err error) {
	at, err := openFile(ctx, location)
	if err != nil {
		return nil, err
	}
	defer at.explain(ctx, "opening", &err)
	object, err := at.store.Open(ctx, at.name)
	if err != nil {
		return nil, errors.Join(err, at.close())
	}
	h, err := readHeader(ctx, object)
	if err != nil {
		return nil, errors.Join(err, object.Close(), at.close())
	}
	return &File{at: at, object: object, header: *h}, nil
}

func (f *File) usable() bool { return f != nil && f.object != nil }

// Step returns [Checkpoint.Step].
func (f *File) Step() int {
	if !f.usable() {
		return 0
	}
	return f.header.step
}

// Metadata returns a copy of [Checkpoint.Metadata].
func (f *File) Metadata() map[string]string {
	if !f.usable() {
		return nil
	}
	return maps.Clone(f.header.metadata)
}

// Names lists the tensors, sorted.
func (f *File) Names() []string {
	if !f.usable() {
		return nil
	}
	names := make([]string, len(f.header.entries))
	for i, e := range f.header.entries {
		names[i] = e.name
	}
	return names
}

// Describe returns a tensor's element type and shape without reading it.
func (f *File) Describe(name string) (tensor.DType, tensor.Shape, error) {
	if !f.usable() {
		return 0, nil, errNoFile
	}
	e, err := f.find(name)
	if err != nil {
		return 0, nil, err
	}
	t, err := e.elementType()
	return t, append(tensor.Shape{}, e.Shape...), err
}

// Tensor reads one tensor, and checks it against its own checksum.
func (f *File) Tensor(ctx context.Context, name string) (t *tensor.Tensor, err error) {
	if !f.usable() {
		return nil, errNoFile
	}
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	defer f.at.explain(ctx, "reading", &err)
	if f.closed.Load() {
		return nil, errs.New(errs.FailedPrecondition, "the file is closed")
	}
	e, err := f.find(name)
	if err != nil {
		return nil, err
	}
	return f.header.readTensor(ctx, f.object, e)
}

func (f *File) find(name string) (*entry, error) {
	i, found := slices.BinarySearchFunc(f.header.entries, name, func(e entry, name string) int { return strings.Compare(e.name, name) })
	if !found {
		return nil, errs.New(errs.NotFound, "there is no tensor %q", name)
	}
	return &f.header.entries[i], nil
}

// Close releases the file. Tensors that were read stay valid, and closing twice
// is harmless.
func (f *File) Close() error {
	if !f.usable() {
		return errNoFile
	}
	if f.closed.Swap(true) {
		return nil
	}
	return errors.Join(f.object.Close(), f.at.close())
}
