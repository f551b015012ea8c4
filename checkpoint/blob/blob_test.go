package blob_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"go.uber.org/goleak"
	gocloud "gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/blob/memblob"
	"gocloud.dev/gcerrors"
	"golang.org/x/oauth2"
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
	testenv.Slow(t)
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

func storeOf(t *testing.T, d driver.Bucket) checkpoint.Store {
	store, err := blob.Opener(gocloud.NewBucket(d))(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestOnlyWhatMayPassIsUnavailableAndOnlyWhatIsAbsentIsMissing(t *testing.T) {
	token := func(status int) error { return &oauth2.RetrieveError{Response: &http.Response{StatusCode: status}} }
	for want, causes := range map[error][]error{
		errs.NotFound: {&googleapi.Error{Code: http.StatusNotFound}},
		errs.FailedPrecondition: {
			&googleapi.Error{Code: http.StatusForbidden}, &azcore.ResponseError{StatusCode: http.StatusConflict},
			&net.OpError{Op: "dial", Err: &net.DNSError{Err: "no such host", IsNotFound: true}},
			&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}, http.ErrSchemeMismatch,
			token(http.StatusBadRequest), token(http.StatusNotFound),
		},
		errs.ResourceExhausted: {&googleapi.Error{Code: http.StatusInsufficientStorage}},
		errs.Unavailable: {
			&googleapi.Error{Code: http.StatusTooManyRequests}, &azcore.ResponseError{StatusCode: http.StatusServiceUnavailable},
			&net.DNSError{Err: "server misbehaving", IsTemporary: true}, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
			io.ErrUnexpectedEOF, token(http.StatusBadGateway),
		},
	} {
		for _, cause := range causes {
			_, err := storeOf(t, hasty{err: &url.Error{Op: "Get", URL: "https://store.invalid/file", Err: cause}}).Open(t.Context(), "file")
			for _, kind := range []error{errs.NotFound, errs.FailedPrecondition, errs.ResourceExhausted, errs.Unavailable} {
				if errors.Is(err, kind) != (kind == want) {
					t.Errorf("%v: matching %q is %v, want only %q", err, kind, kind != want, want)
				}
			}
		}
	}
}

// asking is a driver that passes on its HTTP client's error, as Google's does.
type asking struct {
	hasty
	server *httptest.Server
}

func (a asking) Attributes(ctx context.Context, _ string) (*driver.Attributes, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, a.server.URL, nil)
	_, err := a.server.Client().Do(request)
	return nil, err
}

func (asking) ErrorCode(error) gcerrors.ErrorCode { return gcerrors.Unknown }

func TestAnHTTP2StreamThatIsResetMayPass(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	if _, err := storeOf(t, asking{server: server}).Open(t.Context(), "file"); !errors.Is(err, errs.Unavailable) {
		t.Errorf("got the error %v", err)
	}
}

// mute is a driver that never answers, but to describe "file".
type mute struct {
	driver.Bucket
	io.Writer
	ctx context.Context
}

func wait(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func (mute) Attributes(ctx context.Context, name string) (*driver.Attributes, error) {
	if name == "file" {
		return &driver.Attributes{Size: 1}, nil
	}
	return nil, wait(ctx)
}

func (mute) NewRangeReader(ctx context.Context, _ string, _, _ int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	return nil, wait(ctx)
}

func (mute) ListPaged(ctx context.Context, _ *driver.ListOptions) (*driver.ListPage, error) {
	return nil, wait(ctx)
}

func (mute) NewTypedWriter(ctx context.Context, _, _ string, _ *driver.WriterOptions) (driver.Writer, error) {
	return mute{ctx: ctx}, nil
}

func (mute) Delete(ctx context.Context, _ string, _ *driver.DeleteOptions) error { return wait(ctx) }
func (m mute) Close() error                                                      { return wait(m.ctx) }

func TestNoCallWaitsForEverForASilentStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, ctx := storeOf(t, mute{}), t.Context()
		object, err := store.Open(ctx, "file")
		if err != nil {
			t.Fatal(err)
		}
		_, opening := store.Open(ctx, "other")
		_, reading := object.ReadAt(ctx, make([]byte, 1), 0)
		_, listing := store.(checkpoint.Lister).List(ctx, "")
		writing := store.(checkpoint.Writer).Write(ctx, "file", strings.NewReader(""))
		for _, err := range []error{opening, reading, listing, writing, store.(checkpoint.Deleter).Delete(ctx, "file")} {
			if !errors.Is(err, errs.Unavailable) || errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "has not answered for") {
				t.Errorf("got the error %v", err)
			}
		}
	})
}

// Google's servers would send all of it, unpacked, for each range.
func TestACompressedObjectIsRefusedForGood(t *testing.T) {
	bucket := memblob.OpenBucket(nil)
	defer bucket.Close()
	if err := bucket.WriteAll(t.Context(), "file", []byte("packed"), &gocloud.WriterOptions{ContentEncoding: "gzip"}); err != nil {
		t.Fatal(err)
	}
	store, err := blob.Opener(bucket)(t.Context(), nil)
	if err == nil {
		_, err = store.Open(t.Context(), "file")
	}
	if !errors.Is(err, errs.FailedPrecondition) || !strings.Contains(err.Error(), "gzip") {
		t.Errorf("got the error %v", err)
	}
}

func TestAnObjectReplacedWhileOpenIsNotCalledDamaged(t *testing.T) {
	location := inMemory(t) + "file"
	save := func(length int) {
		w, err := tensor.Zeros(tensor.Int8, length)
		if err == nil {
			err = checkpoint.Save(t.Context(), location, &checkpoint.Checkpoint{Tensors: map[string]*tensor.Tensor{"w": w}})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	save(2 << 20) // more than is read ahead
	f, err := checkpoint.Open(t.Context(), location)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	save(1)
	if _, err := f.Tensor(t.Context(), "w"); !errors.Is(err, errs.Unavailable) {
		t.Errorf("got the error %v", err)
	}
}
