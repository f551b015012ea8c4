package checkpoint

import (
	"context"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"regexp"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A draft is a hidden file that is renamed once it is whole. Its writer holds a
// lock on it, so one that can be locked was left by a process that died.
type draft struct {
	file   *os.File
	unlock func()
}

var isDraft = regexp.MustCompile(`^\.troupe-[A-Z2-7]{26,}\.draft$`).MatchString

// newDraft keeps the permissions of the file to be replaced, if there is one.
func newDraft(dir string, old fs.FileInfo) (*draft, error) {
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm() | 0o600
	}
	// A sweep can remove a draft in the moment before it is locked.
	for tries := 1; ; tries++ {
		f, err := os.OpenFile(dir+".troupe-"+rand.Text()+".draft", os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return nil, err
		}
		d := &draft{file: f}
		d.unlock, _ = lock(f.Name(), true) // where there are no locks, nobody sweeps
		if _, err = os.Stat(f.Name()); err == nil {
			if old != nil {
				_ = f.Chmod(mode) // undoes the umask, on file systems that can
			}
			return d, nil
		}
		if d.discard(); tries == 100 {
			return nil, err
		}
	}
}

// fill makes content durable, and closes the file.
func (d *draft) fill(ctx context.Context, content io.Reader) error {
	buffer := buffers.Get().(*[1 << 20]byte)
	defer buffers.Put(buffer)
	for ended := false; !ended; {
		n, err := content.Read(buffer[:])
		if ended = err == io.EOF; err != nil && !ended {
			return err
		}
		if err := errs.FromContext(ctx); err != nil {
			return err
		}
		if _, err := d.file.Write(buffer[:n]); err != nil {
			return diskError(err)
		}
	}
	if err := d.file.Sync(); err != nil {
		return diskError(err)
	}
	if err := d.file.Close(); err != nil {
		return diskError(err)
	}
	return errs.FromContext(ctx)
}

var buffers = sync.Pool{New: func() any { return new([1 << 20]byte) }}

// discard finds nothing to close or remove after a success.
func (d *draft) discard() {
	d.file.Close()
	os.Remove(d.file.Name())
	d.unlock()
}

// sweepDrafts frees the room that killed saves took. A failure only leaves it.
func sweepDrafts(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if !e.Type().IsRegular() || !isDraft(e.Name()) {
			continue
		}
		unlock, ok := lock(dir+e.Name(), false)
		if ok {
			os.Remove(dir + e.Name())
		}
		unlock()
	}
}
