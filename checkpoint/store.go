package checkpoint

import (
	"context"
	"io"
)

// A Store holds named objects. This is all that one needs in order to be read.
// It may also be a [Writer], a [Lister], a [Deleter] or an io.Closer. No method
// will be added to these interfaces: a new ability will be a new interface.
//
// Its methods are safe for concurrent use. A missing object is an error that
// matches troupe.ErrNotFound.
type Store interface {
	Open(ctx context.Context, name string) (Object, error)
}

// An Object is the content of one name in a [Store].
type Object interface {
	Size() int64
	// ReadAt is io.ReaderAt's: if the object ends before p is full, it returns
	// what there was, and io.EOF itself.
	ReadAt(ctx context.Context, p []byte, offset int64) (int, error)
	Close() error
}

// A Writer is a [Store] that can be saved to.
type Writer interface {
	// Write creates or replaces an object. Until content has ended, and for good
	// if it fails or ctx ends first, readers see what was there before.
	// The content of a save also has a method Size() int64.
	Write(ctx context.Context, name string, content io.Reader) error
}

// A Lister is a [Store] in which a [Series] can find its steps.
type Lister interface {
	// List returns every name that starts with prefix, in any order.
	List(ctx context.Context, prefix string) ([]string, error)
}

// A Deleter is a [Store] from which a [Series] can remove old steps.
type Deleter interface {
	Delete(ctx context.Context, name string) error
}
