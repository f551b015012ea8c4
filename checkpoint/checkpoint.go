package checkpoint

import (
	"context"
	"fmt"
	"io"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

// ErrDamaged is an invalid argument: a file is cut short, is not safetensors or
// does not match its checksums.
var ErrDamaged = errs.Invalid("the file is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// A Checkpoint is the state of a program at one step. Names and metadata are
// UTF-8, and have at most 100 MB in all.
type Checkpoint struct {
	// Step is not negative. It is 0 in a file that another tool wrote.
	Step    int
	Tensors map[string]*tensor.Tensor
	// Metadata holds the program's own notes, such as its place in the data.
	// Keys that start with "troupe." are reserved.
	Metadata map[string]string
}

// Save writes c to a file, and replaces any that is there. It copies no tensor.
// After an error the location holds its old content, unless only the last step,
// making the new content durable, went wrong.
func Save(ctx context.Context, location string, c *Checkpoint) error {
	at, err := openFile(ctx, location)
	if err != nil {
		return err
	}
	defer at.close()
	return at.save(ctx, c)
}

func (at place) save(ctx context.Context, c *Checkpoint) error {
	return at.write(ctx, func() (content, error) { return encode(ctx, c) })
}

// A content reads as the bytes of a file.
type content interface {
	io.Reader
	cloud.Rewinder
	Size() int64
	unread() int64
}

// write makes the content only if the store can take it.
func (at place) write(ctx context.Context, prepare func() (content, error)) (err error) {
	defer at.explain(ctx, "saving", &err)
	w, err := need[Writer](at, "Write")
	if err != nil {
		return err
	}
	c, err := prepare()
	if err != nil {
		return err
	}
	if err := w.Write(ctx, at.name, c); err != nil {
		return err
	}
	if left := c.unread(); left > 0 {
		return errs.New(errs.Internal, "the store reported success with %d bytes still to write", left)
	}
	return nil
}

// Load reads a whole checkpoint. The location is a safetensors file, an index such as
// model.safetensors.index.json with its shards beside it, or a folder with one of those.
//
// Floats of 8 bits or fewer come as bfloat16, which holds each of them exactly.
func Load(ctx context.Context, location string) (c *Checkpoint, err error) {
	root, err := openPlace(ctx, location)
	if err != nil {
		return nil, err
	}
	defer root.close()
	at := root
	err = again(func() error {
		at = root
		found, err := at.findAndOpen(ctx)
		if err != nil {
			return err
		}
		defer found.close()
		c, err = found.readAll(ctx)
		return err
	})
	at.explain(ctx, "loading", &err)
	return c, err
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return errs.Invalid("the context is nil")
	}
	return errs.FromContext(ctx)
}
