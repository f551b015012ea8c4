// Package cloud is what package checkpoint knows of the cloud stores, without
// depending on them.
package cloud

import (
	"context"
	"io"

	"github.com/troupe-engine/troupe/internal/errs"
)

// Package registers the schemes of Drivers.
const Package = "github.com/troupe-engine/troupe/checkpoint/blob"

// Drivers holds the import path of each scheme's driver.
var Drivers = map[string]string{
	"s3":     "gocloud.dev/blob/s3blob",
	"gs":     "gocloud.dev/blob/gcsblob",
	"azblob": "gocloud.dev/blob/azureblob",
}

// ErrReplaced ends a read that might otherwise mix two versions of an object.
var ErrReplaced = errs.New(errs.Unavailable, "the object was replaced while it was open")

// A Rewinder is content that can be read again from its start.
type Rewinder interface {
	// Rewind goes back to the first byte.
	Rewind()
}

// A Downloader is an object that is quicker to read whole than piece by piece.
type Downloader interface {
	// Download writes the bytes from offset on, each at its own offset. It calls w from
	// several goroutines.
	Download(ctx context.Context, w io.WriterAt, offset int64) error
}
