package blob_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	gocloud "gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/blob/memblob"
	"gocloud.dev/gcerrors"
	"google.golang.org/api/googleapi"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/checkpoint/blob"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/storetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/tensor"
)

func TestMain(m *testing.M) {
	gocloud.DefaultURLMux().RegisterBucket("azblob", refusing{})
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

// refusing is a driver that quotes the URL, as the real ones do.
type refusing struct{}

func (refusing) OpenBucketURL(_ context.Context, u *url.URL) (*gocloud.Bucket, error) {
	return nil, fmt.Errorf("open bucket %v: unknown parameter", u)
}

var schemes atomic.Int32

func inMemory(t *testing.T) (root string) {
	bucket := memblob.OpenBucket(nil)
	t.Cleanup(func() { bucket.Close() })
	scheme := fmt.Sprint("memory", schemes.Add(1))
	if err := checkpoint.Register(scheme, blob.Opener(bucket)); err != nil {
		t.Fatal(err)
	}
	return scheme + "://bucket/"
}

func TestABucketPassesTheStoreSuite(t *testing.T) {
	root := inMemory(t)
	storetest.Run(t, func(name string) string { return root + name })
}

func TestAMissingDriverIsNamed(t *testing.T) {
	_, err := checkpoint.Load(t.Context(), "gs://bucket/file")
	if !errors.Is(err, errs.NotFound) || !strings.Contains(err.Error(), `import _ "gocloud.dev/blob/gcsblob"`) {
		t.Errorf("got the error %v", err)
	}
}

func TestErrorsLeaveOutThePasswordAndQuery(t *testing.T) {
	_, err := checkpoint.Load(t.Context(), "azblob://user:hidden@container/file?sig=hidden")
	if !errors.Is(err, errs.InvalidArgument) || !strings.Contains(err.Error(), "unknown parameter") || strings.Contains(err.Error(), "hidden") {
		t.Errorf("got the error %v", err)
	}
}

// hasty is a driver that takes its error for a missing object, as Google's does a
// refusal, and Azure's a failed look-up of the host.
type hasty struct {
	driver.Bucket
	err error
}

func (h hasty) Attributes(context.Context, string) (*driver.Attributes, error) { return nil, h.err }
func (hasty) ErrorCode(error) gcerrors.ErrorCode                               { return gcerrors.NotFound }

func TestAnObjectOutOfReachIsNotCalledMissing(t *testing.T) {
	for cause, want := range map[error]error{
		&googleapi.Error{Code: http.StatusNotFound}:  errs.NotFound,
		&googleapi.Error{Code: http.StatusForbidden}: errs.FailedPrecondition,
		&net.DNSError{Err: "no such host"}:           errs.Unavailable,
	} {
		store, err := blob.Opener(gocloud.NewBucket(hasty{err: cause}))(t.Context(), nil)
		if err == nil {
			_, err = store.Open(t.Context(), "file")
		}
		if !errors.Is(err, want) || want != errs.NotFound && errors.Is(err, errs.NotFound) {
			t.Errorf("%q became %v, want %q", cause, err, want)
		}
	}
}

func TestAnObjectReplacedWhileOpenIsNotCalledDamaged(t *testing.T) {
	location := inMemory(t) + "file"
	save := func(w *tensor.Tensor) {
		if err := checkpoint.Save(t.Context(), location, &checkpoint.Checkpoint{Tensors: map[string]*tensor.Tensor{"w": w}}); err != nil {
			t.Fatal(err)
		}
	}
	save(tensor.Scalar(int8(1)))
	f, err := checkpoint.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	save(tensor.Scalar(int64(2)))
	if _, err := f.Tensor(t.Context(), "w"); !errors.Is(err, errs.Unavailable) {
		t.Errorf("got the error %v", err)
	}
}
