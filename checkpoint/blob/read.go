package blob

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"gocloud.dev/blob"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
)

func (s store) Open(ctx context.Context, name string) (checkpoint.Object, error) {
	if err := check(ctx, name); err != nil {
		return nil, err
	}
	attributes, err := s.bucket.Attributes(ctx, name)
	if err != nil {
		return nil, classify(ctx, err)
	}
	return &object{bucket: s.bucket, name: name, size: attributes.Size}, nil
}

// An object makes one request for each read.
type object struct {
	bucket *blob.Bucket
	name   string
	size   int64
	// From the first read, since drivers round it differently in Attributes.
	modified atomic.Pointer[time.Time]
}

func (o *object) Size() int64  { return o.size }
func (o *object) Close() error { return nil }

func (o *object) ReadAt(ctx context.Context, p []byte, offset int64) (n int, err error) {
	if err := check(ctx, o.name); err != nil {
		return 0, err
	}
	if offset < 0 {
		return 0, errs.Invalid("the offset %d is negative", offset)
	}
	if length := min(int64(len(p)), o.size-offset); length > 0 {
		if n, err = o.read(ctx, p[:length], offset); err != nil {
			return n, err
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (o *object) read(ctx context.Context, p []byte, offset int64) (int, error) {
	r, err := o.bucket.NewRangeReader(ctx, o.name, offset, int64(len(p)), nil)
	if err != nil {
		return 0, classify(ctx, err)
	}
	defer r.Close()
	modified := r.ModTime()
	o.modified.CompareAndSwap(nil, &modified)
	if r.Size() != o.size || !modified.Equal(*o.modified.Load()) {
		return 0, errs.New(errs.Unavailable, "the object was replaced while it was open")
	}
	n, err := io.ReadFull(r, p)
	return n, classify(ctx, err)
}
