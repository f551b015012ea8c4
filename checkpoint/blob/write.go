package blob

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"gocloud.dev/blob"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
)

// tidyTime bounds how long a cancelled upload may spend removing its parts.
const tidyTime = 5 * time.Second

// An upload holds a few parts in memory at a time.
const (
	minPart      = 6 << 20
	maxParts     = 9000 // S3 takes 10,000
	partsAtATime = 2
)

func (s store) Write(ctx context.Context, name string, content io.Reader) error {
	if err := check(ctx, name); err != nil {
		return err
	}
	again, ok := content.(cloud.Rewinder)
	if !ok {
		return s.upload(ctx, name, content)
	}
	return repeat(ctx, s.leftToUs, func() error {
		again.Rewind()
		return s.upload(ctx, name, content)
	})
}

func (s store) upload(ctx context.Context, name string, content io.Reader) error {
	options := &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: minPart, MaxConcurrency: partsAtATime}
	if sized, ok := content.(interface{ Size() int64 }); ok {
		options.BufferSize = max(minPart, int(sized.Size()/maxParts))
	}
	source := &source{content: content}
	err := request(ctx, uploadLimit, func(ctx context.Context, progress func()) error {
		upload, cancel := context.WithCancel(context.WithoutCancel(ctx))
		defer cancel()
		source.ctx, source.progress, source.stop = ctx, progress, cancel
		if s.scheme == "s3" {
			// When content fails, this driver commits nothing and removes the parts that
			// it has sent, which it cannot do once its context is cancelled.
			source.stop = func() {}
		}
		defer context.AfterFunc(ctx, func() {
			source.stop()
			select {
			case <-time.After(tidyTime):
				cancel()
			case <-upload.Done():
			}
		})()
		return s.bucket.Upload(upload, name, source, options)
	})
	if failure := source.failure.Load(); failure != nil {
		return *failure
	}
	return err
}

// A source stops an upload whose content fails. Otherwise most drivers would
// commit the part that they had read.
type source struct {
	ctx            context.Context
	content        io.Reader
	progress, stop func()
	failure        atomic.Pointer[error]
}

// errStopped is what the driver sees, since it might take the real error, such
// as io.ErrUnexpectedEOF, for the end.
var errStopped = errors.New("the upload was stopped")

func (s *source) Read(p []byte) (int, error) {
	s.progress()
	n, err := s.content.Read(p)
	switch failure := err; {
	case s.ctx.Err() != nil:
	case err == nil || err == io.EOF:
		return n, err
	default:
		s.failure.Store(&failure)
	}
	s.stop()
	return 0, errStopped
}
