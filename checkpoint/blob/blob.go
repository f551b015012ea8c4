package blob

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"gocloud.dev/blob"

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
	// Otherwise the AWS client logs each ranged read, for which S3 has no checksum.
	const checksums = "response_checksum_validation"
	if u.Scheme == "s3" && !u.Query().Has(checksums) {
		quiet := *u
		quiet.RawQuery += "&" + checksums + "=when_required"
		u = &quiet
	}
	// Google's driver renews its tokens with this context for the life of the process.
	bucket, err := blob.OpenBucket(context.WithoutCancel(ctx), u.String())
	if err != nil {
		// Drivers quote the URL, whose password or query may be secret.
		return nil, errs.Invalid("%s", strings.ReplaceAll(err.Error(), u.String(), u.Scheme+"://"+u.Host))
	}
	return owned{store{bucket: bucket, scheme: u.Scheme}}, nil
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
	scheme string // empty if the program opened the bucket
}

// owned is a store that was opened for one use.
type owned struct{ store }

func (o owned) Close() error { return o.bucket.Close() }

func (s store) List(ctx context.Context, prefix string) ([]string, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	var names []string
	// The AWS client does not ask again for a listing that breaks off.
	err := repeat(ctx, func(err error) bool { return statusOf(err) == http.StatusOK && disconnected(err) }, func() error {
		names = nil
		return request(ctx, answerLimit, func(ctx context.Context, progress func()) error {
			items, failure := s.bucket.List(&blob.ListOptions{Prefix: prefix}).All(ctx)
			for item := range items {
				names = append(names, item.Key)
				progress()
			}
			return failure()
		})
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

func (s store) Delete(ctx context.Context, name string) error {
	if err := check(ctx, name); err != nil {
		return err
	}
	return repeat(ctx, s.leftToUs, func() error {
		return request(ctx, answerLimit, func(ctx context.Context, _ func()) error { return s.bucket.Delete(ctx, name) })
	})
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
