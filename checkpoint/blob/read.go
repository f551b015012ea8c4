package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
	"golang.org/x/sync/errgroup"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	readAhead     = 1 << 20 // the least that is asked for, so that small reads share a request
	rangeSize     = 8 << 20
	rangesAtATime = 8
)

func (s store) Open(ctx context.Context, name string) (checkpoint.Object, error) {
	if err := check(ctx, name); err != nil {
		return nil, err
	}
	o := &object{bucket: s.bucket, name: name}
	var err error
	if o.opened, err = o.describe(ctx); err != nil {
		return nil, err
	}
	if o.opened.ContentEncoding == "gzip" {
		return nil, errs.New(errs.FailedPrecondition, "the object is stored with Content-Encoding gzip, so it cannot be read in ranges: upload it uncompressed")
	}
	o.size = o.opened.Size
	return o, nil
}

// An object is one version of a name.
type object struct {
	bucket *blob.Bucket
	name   string
	size   int64
	opened *blob.Attributes
	// From the first read, since drivers round it differently in Attributes.
	modified atomic.Pointer[time.Time]
	ahead    atomic.Pointer[window]
}

// A window holds the bytes from an offset on.
type window struct {
	offset int64
	data   []byte
}

func (w *window) WriteAt(p []byte, offset int64) (int, error) {
	return copy(w.data[offset-w.offset:], p), nil
}

func (o *object) Size() int64  { return o.size }
func (o *object) Close() error { return nil }

func (o *object) describe(ctx context.Context) (attributes *blob.Attributes, err error) {
	err = request(ctx, answerLimit, func(ctx context.Context, _ func()) (err error) {
		attributes, err = o.bucket.Attributes(ctx, o.name)
		return err
	})
	return attributes, err
}

func (o *object) ReadAt(ctx context.Context, p []byte, offset int64) (n int, err error) {
	if err := check(ctx, o.name); err != nil {
		return 0, err
	}
	if offset < 0 {
		return 0, errs.Invalid("the offset %d is negative", offset)
	}
	if n = int(max(min(int64(len(p)), o.size-offset), 0)); n > 0 {
		if err := o.read(ctx, p[:n], offset); err != nil {
			return 0, err
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (o *object) read(ctx context.Context, p []byte, offset int64) error {
	if w := o.ahead.Load(); w != nil && w.offset <= offset && offset < w.offset+int64(len(w.data)) {
		n := copy(p, w.data[offset-w.offset:])
		p, offset = p[n:], offset+int64(n)
	}
	switch {
	case len(p) == 0:
		return nil
	case len(p) >= readAhead:
		return o.fetch(ctx, &window{offset, p}, offset, offset+int64(len(p)))
	}
	start := max(min(offset, o.size-readAhead), 0)
	w := &window{start, make([]byte, min(readAhead, o.size))}
	if err := o.fetch(ctx, w, start, start+int64(len(w.data))); err != nil {
		return err
	}
	o.ahead.Store(w)
	copy(p, w.data[offset-start:])
	return nil
}

func (o *object) Download(ctx context.Context, w io.WriterAt, offset int64) error {
	if held := o.ahead.Load(); held != nil && int64(len(held.data)) == o.size {
		_, err := w.WriteAt(held.data[offset:], offset)
		return err
	}
	return o.fetch(ctx, w, offset, o.size)
}

// A sink reports each write as progress.
type sink struct {
	io.WriterAt
	progress func()
}

func (s sink) WriteAt(p []byte, offset int64) (int, error) {
	s.progress()
	return s.WriterAt.WriteAt(p, offset)
}

// fetch reads from start to end, several ranges at a time. The bucket's own Download takes
// no range, makes the AWS client log each part whatever its settings, and from Azure to
// memory is one request that is not resumed.
func (o *object) fetch(ctx context.Context, w io.WriterAt, start, end int64) error {
	return o.confirm(ctx, request(ctx, answerLimit, func(ctx context.Context, progress func()) error {
		ranges, ctx := errgroup.WithContext(ctx)
		ranges.SetLimit(rangesAtATime)
		to := sink{w, progress}
		for offset := start; offset < end; offset += rangeSize {
			ranges.Go(func() error { return o.fetchRange(ctx, to, offset, min(offset+rangeSize, end)) })
		}
		return ranges.Wait()
	}))
}

// fetchRange asks for the rest of an answer that breaks off, which of the drivers'
// ranged readers only Google's does.
func (o *object) fetchRange(ctx context.Context, w io.WriterAt, offset, end int64) error {
	return repeat(ctx, func(err error) bool { return errors.Is(err, errCut) }, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		r, err := o.bucket.NewRangeReader(ctx, o.name, offset, end-offset, nil)
		if err != nil {
			return err
		}
		defer r.Close()
		modified := r.ModTime()
		o.modified.CompareAndSwap(nil, &modified)
		if r.Size() != o.size || !modified.Equal(*o.modified.Load()) {
			return cloud.ErrReplaced
		}
		n, err := io.CopyN(io.NewOffsetWriter(w, offset), r, end-offset)
		offset += n
		if err != nil && statusOf(err) == 0 && gcerrors.Code(err) == gcerrors.Unknown {
			return fmt.Errorf("%w: %w", errCut, err)
		} else if err == nil {
			if more, _ := r.Read(make([]byte, 1)); more > 0 { // then those were the wrong bytes
				return errors.New("the server, or a proxy before it, ignores the Range header")
			}
		}
		return err
	})
}

// confirm checks that the name still has the version that was opened, after a read
// that ended with err. A replacement can make a read fail in any lasting way.
func (o *object) confirm(ctx context.Context, err error) error {
	if errors.Is(err, errs.Unavailable) || err != nil && ctx.Err() != nil {
		return err
	}
	now, unknown := o.describe(ctx)
	switch {
	case unknown != nil:
		return cmp.Or(err, unknown)
	case now.ETag != o.opened.ETag || !now.ModTime.Equal(o.opened.ModTime) || errors.Is(err, errs.NotFound),
		statusOf(err) == http.StatusRequestedRangeNotSatisfiable:
		return cloud.ErrReplaced
	}
	return err
}
