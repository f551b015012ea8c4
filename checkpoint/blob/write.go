package blob

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"gocloud.dev/blob"

	"github.com/troupe-engine/troupe/internal/errs"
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
	options := &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: minPart, MaxConcurrency: partsAtATime}
	if sized, ok := content.(interface{ Size() int64 }); ok {
		options.BufferSize = max(minPart, int(sized.Size()/maxParts))
	}
	upload, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	source := &source{ctx: ctx, content: content, stop: cancel}
	if s.tidy {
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
	err := s.bucket.Upload(upload, name, source, options)
	if failure := source.failure.Load(); failure != nil {
		return *failure
	}
	return classify(ctx, err)
}

// A source stops an upload whose content fails. Otherwise most drivers would
// commit the part that they had read.
type source struct {
	ctx     context.Context
	content io.Reader
	stop    func()
	failure atomic.Pointer[error]
}

// errStopped is what the driver sees, since it might take the real error, such
// as io.ErrUnexpectedEOF, for the end.
var errStopped = errors.New("the upload was stopped")

func (s *source) Read(p []byte) (int, error) {
	n, err := s.content.Read(p)
	if ended := errs.FromContext(s.ctx); ended != nil {
		err = ended
	}
	if err == nil || err == io.EOF {
		return n, err
	}
	failure := err
	s.failure.Store(&failure)
	s.stop()
	return 0, errStopped
}
