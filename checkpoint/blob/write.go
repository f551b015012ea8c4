package blob

import (
	"context"
	"io"

	"gocloud.dev/blob"
)

// An upload holds a few parts in memory at a time.
const (
	minPart      = 8 << 20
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
	upload, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	err := s.bucket.Upload(upload, name, aborting{content, abort}, options)
	if err != nil && ctx.Err() == nil && upload.Err() != nil {
		return context.Cause(upload)
	}
	return classify(ctx, err)
}

// aborting cancels an upload whose content fails. Otherwise some drivers would
// commit the part that they had read.
type aborting struct {
	content io.Reader
	abort   context.CancelCauseFunc
}

func (a aborting) Read(p []byte) (int, error) {
	n, err := a.content.Read(p)
	if err != nil && err != io.EOF {
		a.abort(err)
	}
	return n, err
}
