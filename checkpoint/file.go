package checkpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

var errNoFile = errs.Invalid("the file is nil or did not come from Open")

// A File is an open checkpoint, of which only the headers have been read. It is
// safe for concurrent use.
type File struct {
	_ [0]func() // not comparable, so that any field can be added

	at       place
	contents *contents
	ofSeries bool // which closes the store
	closed   atomic.Bool
}

// Open reads and checks the header of a file, or those of an index's shards. It takes
// the locations that [Load] does.
func Open(ctx context.Context, location string) (*File, error) {
	root, err := openPlace(ctx, location)
	if err != nil {
		return nil, err
	}
	f := new(File)
	err = again(func() (err error) {
		f.at = root
		f.contents, err = f.at.findAndOpen(ctx)
		return err
	})
	if f.at.explain(ctx, "opening", &err); err != nil {
		return nil, errors.Join(err, root.close())
	}
	return f, nil
}

func (f *File) usable() bool { return f != nil && f.contents != nil }

// Step returns [Checkpoint.Step].
func (f *File) Step() int {
	if !f.usable() {
		return 0
	}
	return f.contents.step
}

// Metadata returns a copy of [Checkpoint.Metadata].
func (f *File) Metadata() map[string]string {
	if !f.usable() {
		return nil
	}
	return maps.Clone(f.contents.metadata)
}

// Names lists the tensors, sorted.
func (f *File) Names() []string {
	if !f.usable() {
		return nil
	}
	return slices.Sorted(maps.Keys(f.contents.tensors))
}

// Describe returns a tensor's element type and shape without reading it.
func (f *File) Describe(name string) (tensor.DType, tensor.Shape, error) {
	if !f.usable() {
		return 0, nil, errNoFile
	}
	e, err := f.contents.find(name)
	if err != nil {
		return 0, nil, err
	}
	t, err := e.elementType()
	return t, append(tensor.Shape{}, e.Shape...), err
}

// Tensor reads one tensor, and checks it against its own checksum.
func (f *File) Tensor(ctx context.Context, name string) (t *tensor.Tensor, err error) {
	err = f.read(ctx, name, func(from located) (err error) {
		t, err = from.file.readTensor(ctx, from.entry)
		return err
	})
	return t, err
}

// read finds a tensor for use, and says where an error happened.
func (f *File) read(ctx context.Context, name string, use func(located) error) (err error) {
	if !f.usable() {
		return errNoFile
	}
	if err := checkContext(ctx); err != nil {
		return err
	}
	defer f.at.explain(ctx, "reading", &err)
	if f.closed.Load() {
		return errs.New(errs.FailedPrecondition, "the file is closed")
	}
	from, err := f.contents.find(name)
	if err != nil {
		return err
	}
	defer from.file.explain(&err)
	return use(from)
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
	if f.ofSeries {
		return f.contents.close()
	}
	return errors.Join(f.contents.close(), f.at.close())
}
