//go:build linux

package cloudtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"
	_ "gocloud.dev/blob/gcsblob"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
)

const googleHost = "storage.googleapis.com"

var (
	googleAddr    atomic.Value // of the server that plays googleHost
	tokensIssued  atomic.Int64
	tokensRefused atomic.Bool
)

// The driver's own setting for an emulator would turn its tokens off. So it keeps its
// usual host, and its transport connects to nothing but loopback.
func setUpGoogle(dir string, metadata, tokens *httptest.Server) error {
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == googleHost+":443" || addr == googleHost+":80" {
			addr, _ = googleAddr.Load().(string)
		}
		if host, _, _ := net.SplitHostPort(addr); host != "127.0.0.1" {
			return nil, fmt.Errorf("%q is not a server of this test", addr)
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	http.DefaultTransport = &http.Transport{DialContext: dial, DialTLSContext: dial, MaxIdleConnsPerHost: 32}

	// A person's login, as gcloud stores it.
	login := fmt.Appendf(nil, `{"type": "authorized_user", "client_id": "tester", "client_email": "tester@example.invalid",
		"client_secret": "none", "refresh_token": "none", "token_uri": %q}`, tokens.URL)
	file := filepath.Join(dir, "google")
	return errors.Join(os.WriteFile(file, login, 0o600),
		setenv("GOOGLE_APPLICATION_CREDENTIALS="+file, "GCE_METADATA_HOST="+metadata.Listener.Addr().String()))
}

// issueToken gives one so short-lived that the next request needs another.
func issueToken(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if tokensRefused.Load() {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error": "invalid_grant"}`)
		return
	}
	fmt.Fprintf(w, `{"access_token": "token-%d", "token_type": "Bearer", "expires_in": 1}`, tokensIssued.Add(1))
}

func startGCS(t *testing.T) *cloud {
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true, PublicHost: googleHost, ExternalURL: "https://" + googleHost})
	must(t, err)
	t.Cleanup(server.Stop)
	server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: bucket})
	c := newCloud(t, server.HTTPHandler())
	c.locateIn = func(bucket, name string) string { return "gs://" + bucket + "/" + name }
	googleAddr.Store(c.proxy.Listener.Addr().String())
	return c
}

func renewsTokens(t *testing.T, c *cloud) {
	first, cancel := context.WithCancel(t.Context())
	must(t, checkpoint.Save(first, c.locate("tokens"), model(1, 1, 1)))
	cancel()
	before := tokensIssued.Load()
	must(t, checkpoint.Save(t.Context(), c.locate("tokens"), model(1, 1, 2)))
	if tokensIssued.Load() == before {
		t.Error("the second save took no new token")
	}

	tokensRefused.Store(true)
	defer tokensRefused.Store(false)
	isOnly(t, checkpoint.Save(t.Context(), c.locate("tokens"), model(1, 1, 3)), errs.FailedPrecondition)
}
