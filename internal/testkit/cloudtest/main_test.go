//go:build linux

// Package cloudtest runs the checkpoint stores, with the clouds' own clients, against
// servers on loopback. It is a module of its own, so that the engine depends on none.
package cloudtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/checkpoint"
	_ "github.com/troupe-engine/troupe/checkpoint/blob"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/loopback"
	"github.com/troupe-engine/troupe/internal/testkit/storetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

const bucket = "checkpoints"

// The drivers read some settings only once, so those are made for the whole process.
// No client is left to look for credentials, or for a server, anywhere but on loopback.
func TestMain(m *testing.M) {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		switch family, _, _ := strings.Cut(strings.ToUpper(name), "_"); family {
		case "AWS", "AZURE", "GOOGLE", "GCE", "STORAGE", "HTTP", "HTTPS", "ALL":
			os.Unsetenv(name)
		}
	}
	dir, err := os.MkdirTemp("", "cloudtest")
	if err != nil {
		panic(err)
	}
	metadata := httptest.NewServer(http.NotFoundHandler()) // as on a machine with no role
	tokens := httptest.NewServer(http.HandlerFunc(issueToken))
	if err := errors.Join(setUpAWS(dir, metadata), setUpGoogle(dir, metadata, tokens), setUpAzure()); err != nil {
		panic(err)
	}
	code := m.Run()
	metadata.Close()
	tokens.Close()
	os.RemoveAll(dir)
	// fake-gcs-server imports a package that starts this one.
	if err := goleak.Find(goleak.IgnoreTopFunction("go.opencensus.io/stats/view.(*worker).start")); err != nil && code == 0 {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

func setenv(pairs ...string) (err error) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

func TestTheClouds(t *testing.T) {
	s3 := startS3(t)
	var clouds sync.WaitGroup // all at once, on however few cores, since S3's mostly waits
	run := func(name string, test func(*testing.T)) { clouds.Go(func() { t.Run(name, test) }) }
	run("gcs", func(t *testing.T) {
		c := startGCS(t)
		t.Run("tokens outlive the first context", func(t *testing.T) { renewsTokens(t, c) }) // must open the first bucket
		c.test(t)
	})
	run("azure", func(t *testing.T) {
		startAzure(t).test(t)
		t.Run("a signature is not shown", hidesTheSignature)
	})
	run("s3", func(t *testing.T) {
		s3.await(t)
		s3.test(t)
		t.Run("no parts are left of failed uploads", s3.leavesNoParts)
		t.Run("wrong credentials last", s3.refusesWrongCredentials)
		t.Run("a version that comes back", s3.keepsToAVersionThatComesBack)
		t.Run("an ignored range", s3.refusesAnIgnoredRange)
	})
	clouds.Wait()

	// These watch or change the whole process.
	t.Run("s3 is silent", s3.printsNothing)
	t.Run("s3 with no scheme", s3.refusesAnEndpointWithNoScheme)
	t.Run("s3 in little memory", func(t *testing.T) {
		s3.await(t)
		storetest.SavesInLittleMemory(t, locateS3(s3.direct, bucket, "large"), 64, func(save func()) uint64 { return peakOf(t, save) })
	})
}

// A cloud is a server behind a proxy, where a test can meddle with the requests.
type cloud struct {
	proxy    *httptest.Server
	locateIn func(bucket, name string) string
	meddler  atomic.Pointer[meddler]
}

type meddler func(w http.ResponseWriter, r *http.Request, server http.Handler)

func newCloud(t *testing.T, server http.Handler) *cloud {
	c := new(cloud)
	c.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if m := c.meddler.Load(); m != nil {
			(*m)(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(c.proxy.Close)
	return c
}

func (c *cloud) locate(name string) string { return c.locateIn(bucket, name) }

// meddle lasts until the test ends, or meddles anew.
func (c *cloud) meddle(t *testing.T, m meddler) {
	c.meddler.Store(&m)
	t.Cleanup(func() { c.meddler.Store(nil) })
}

// forwardTo keeps the Host header, which is signed.
func forwardTo(t *testing.T, addr string) http.Handler {
	transport := &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: addr})
			r.Out.Host = r.In.Host
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}
}

func freeAddr(t *testing.T) (addr, port string) {
	addr, err := loopback.FreeAddr()
	must(t, err)
	_, port, _ = net.SplitHostPort(addr)
	return addr, port
}

// serve runs a server until the test ends.
func serve(t *testing.T, install string, server *exec.Cmd) {
	if server.Err != nil {
		testenv.Missing(t, install)
	}
	var log bytes.Buffer
	server.Stdout, server.Stderr = &log, &log
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		if _ = server.Wait(); t.Failed() {
			t.Logf("the server's log ends:\n%s", log.Bytes()[max(log.Len()-2000, 0):])
		}
	})
}

// awaitServer polls, since no server says when it can be written to.
func awaitServer(t *testing.T, ready func(context.Context) error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for poll := time.Tick(100 * time.Millisecond); ; <-poll {
		if err := ready(ctx); err == nil {
			return
		} else if ctx.Err() != nil {
			t.Fatalf("the server did not come up: %v", err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isOnly checks that err has one kind.
func isOnly(t *testing.T, err, want error) {
	t.Helper()
	for _, kind := range []error{errs.NotFound, errs.FailedPrecondition, errs.Unavailable, errs.ResourceExhausted, checkpoint.ErrDamaged} {
		if errors.Is(err, kind) != (kind == want) {
			t.Errorf("got the error %v, want only the kind %q", err, want)
			return
		}
	}
}

func latest(t *testing.T, location string) error {
	series, err := checkpoint.OpenSeries(t.Context(), location, 0)
	must(t, err)
	defer series.Close()
	_, err = series.Latest(t.Context())
	return err
}
