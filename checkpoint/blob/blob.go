package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
	"google.golang.org/api/googleapi"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
)

func init() {
	for scheme := range cloud.Drivers {
		_ = checkpoint.Register(scheme, openURL) // a store that the program registered first stays
	}
}

func openURL(ctx context.Context, u *url.URL) (checkpoint.Store, error) {
	if !blob.DefaultURLMux().ValidBucketScheme(u.Scheme) {
		return nil, errs.New(errs.NotFound, "the scheme %q has no driver: import _ %q", u.Scheme, cloud.Drivers[u.Scheme])
	}
	if u.Host == "" {
		return nil, errs.Invalid("the URL names no bucket")
	}
	bucket, err := blob.OpenBucket(ctx, u.String())
	if err != nil {
		// Drivers quote the URL, whose password or query may be secret.
		return nil, errs.Invalid("%s", strings.ReplaceAll(err.Error(), u.String(), u.Scheme+"://"+u.Host))
	}
	return owned{store{bucket: bucket, tidy: u.Scheme == "s3"}}, nil
}

// Opener gives [checkpoint.Register] a bucket that you have set up yourself, and
// close yourself. It ignores the host and query of a URL.
func Opener(bucket *blob.Bucket) checkpoint.Opener {
	return func(context.Context, *url.URL) (checkpoint.Store, error) {
		if bucket == nil {
			return nil, errs.Invalid("the bucket is nil")
		}
		return store{bucket: bucket}, nil
	}
}

type store struct {
	bucket *blob.Bucket
	// tidy says that when content fails the driver commits nothing and removes the
	// parts it has sent, which it cannot do once its context is cancelled.
	tidy bool
}

// owned is a store that was opened for one use.
type owned struct{ store }

func (o owned) Close() error { return o.bucket.Close() }

func (s store) List(ctx context.Context, prefix string) ([]string, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	var names []string
	for pages := s.bucket.List(&blob.ListOptions{Prefix: prefix}); ; {
		item, err := pages.Next(ctx)
		if err == io.EOF {
			return names, nil
		} else if err != nil {
			return nil, classify(ctx, err)
		}
		names = append(names, item.Key)
	}
}

func (s store) Delete(ctx context.Context, name string) error {
	if err := check(ctx, name); err != nil {
		return err
	}
	return classify(ctx, s.bucket.Delete(ctx, name))
}

var errNilContext = errs.Invalid("the context is nil")

func check(ctx context.Context, name string) error {
	switch {
	case ctx == nil:
		return errNilContext
	case name == "":
		return errs.Invalid("the name is empty")
	}
	return errs.FromContext(ctx)
}

var kinds = map[gcerrors.ErrorCode]error{
	gcerrors.NotFound:           errs.NotFound,
	gcerrors.AlreadyExists:      errs.AlreadyExists,
	gcerrors.InvalidArgument:    errs.InvalidArgument,
	gcerrors.FailedPrecondition: errs.FailedPrecondition,
	gcerrors.PermissionDenied:   errs.FailedPrecondition,
	gcerrors.Unimplemented:      errs.FailedPrecondition,
	gcerrors.ResourceExhausted:  errs.ResourceExhausted,
}

// codeOf corrects the drivers that call an object missing when they could not look
// for it, which would have a program start afresh and overwrite it.
func codeOf(err error) gcerrors.ErrorCode {
	code := gcerrors.Code(err)
	if code != gcerrors.NotFound {
		return code
	}
	if google, ok := errors.AsType[*googleapi.Error](err); ok && google.Code == http.StatusForbidden {
		return gcerrors.PermissionDenied
	}
	if strings.Contains(err.Error(), "no such host") { // as Azure's driver tells it
		return gcerrors.Unknown
	}
	return code
}

// classify gives a driver's error one of Troupe's kinds.
func classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ended := errs.FromContext(ctx); ended != nil {
		return fmt.Errorf("%w (%v)", ended, err)
	}
	kind, ok := kinds[codeOf(err)]
	if !ok {
		kind = errs.Unavailable
	}
	return errs.New(kind, "%w", err)
}
