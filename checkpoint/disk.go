package checkpoint

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/troupe-engine/troupe/internal/errs"
)

// disk is the local file system, where names are paths.
type disk struct {
	swept atomic.Value // the directory last cleared of abandoned drafts
}

func (*disk) Open(ctx context.Context, name string) (Object, error) {
	if _, err := statFile(ctx, name); err != nil { // first, since opening a pipe would block
		return nil, err
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, diskError(err)
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return nil, diskError(err)
	}
	return diskObject{f, info.Size()}, nil
}

type diskObject struct {
	file *os.File
	size int64
}

func (o diskObject) Size() int64  { return o.size }
func (o diskObject) Close() error { return o.file.Close() }

func (o diskObject) ReadAt(ctx context.Context, p []byte, offset int64) (int, error) {
	if err := checkContext(ctx); err != nil {
		return 0, err
	}
	if offset < 0 {
		return 0, errs.Invalid("the offset %d is negative", offset)
	}
	n, err := o.file.ReadAt(p, offset)
	if err != io.EOF {
		err = diskError(err)
	}
	return n, err
}

func (d *disk) Write(ctx context.Context, name string, content io.Reader) error {
	old, err := statFile(ctx, name)
	if err != nil && !errors.Is(err, errs.NotFound) {
		return err
	}
	dir := directoryOf(name)
	if err := makeDirectory(dir); err != nil {
		return diskError(err)
	}
	if d.swept.Swap(dir) != dir {
		sweepDrafts(dir)
	}
	draft, err := newDraft(dir, old)
	if err != nil {
		return diskError(err)
	}
	defer draft.discard()
	if err := draft.fill(ctx, content); err != nil {
		return err
	}
	if err := os.Rename(draft.file.Name(), name); err != nil {
		return diskError(err)
	}
	return diskError(syncDirectory(dir))
}

func (d *disk) List(ctx context.Context, prefix string) ([]string, error) {
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	dir, start := path.Split(prefix)
	entries, err := os.ReadDir(dir + ".")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, diskError(err)
	}
	var names []string
	for _, e := range entries {
		switch {
		case !strings.HasPrefix(e.Name(), start) || isDraft(e.Name()):
		case e.IsDir():
			below, err := d.List(ctx, dir+e.Name()+"/")
			if err != nil {
				return nil, err
			}
			names = append(names, below...)
		default:
			names = append(names, dir+e.Name())
		}
	}
	return names, nil
}

func (*disk) Delete(ctx context.Context, name string) error {
	if _, err := statFile(ctx, name); err != nil {
		return err
	}
	return diskError(os.Remove(name))
}

// statFile refuses a directory or a device, which a save would replace.
func statFile(ctx context.Context, name string) (fs.FileInfo, error) {
	if err := checkContext(ctx); err != nil {
		return nil, err
	}
	if name == "" {
		return nil, errs.Invalid("the name is empty")
	}
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, diskError(err)
	case info.IsDir():
		return nil, errDirectory
	case !info.Mode().IsRegular():
		return nil, errs.Invalid("it is not a regular file")
	}
	return info, nil
}

// directoryOf ends in a separator. Unlike filepath.Dir it leaves ".." alone,
// which after a symbolic link does not undo the step before it.
func directoryOf(name string) string {
	dir, _ := filepath.Split(strings.TrimRight(filepath.ToSlash(name), "/"))
	if dir == "" {
		return "./"
	}
	return dir
}

// makeDirectory is a durable os.MkdirAll.
func makeDirectory(dir string) error {
	parent := directoryOf(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDirectory(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDirectory(parent)
}

// diskError gives an error of the system a kind, and quotes its path.
func diskError(err error) error {
	if err == nil {
		return nil
	}
	is := func(causes ...error) bool {
		return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	}
	kind := errs.Unavailable
	switch {
	case is(fs.ErrNotExist):
		kind = errs.NotFound
	case is(noRoom...):
		kind = errs.ResourceExhausted
	case is(fs.ErrPermission, fs.ErrClosed, syscall.EROFS):
		kind = errs.FailedPrecondition
	case is(syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.EINVAL):
		kind = errs.InvalidArgument
	}
	switch e := err.(type) {
	case *fs.PathError:
		return errs.New(kind, "%s %q: %w", e.Op, e.Path, e.Err)
	case *os.LinkError:
		return errs.New(kind, "%s to %q: %w", e.Op, e.New, e.Err)
	}
	return errs.New(kind, "%w", err)
}
