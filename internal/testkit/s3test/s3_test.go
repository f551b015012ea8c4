//go:build linux

// Package s3test runs the checkpoint stores against a real S3 server. It is a
// module of its own, so that the engine does not depend on the AWS client.
package s3test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.uber.org/goleak"
	_ "gocloud.dev/blob/s3blob"

	"github.com/troupe-engine/troupe/checkpoint"
	_ "github.com/troupe-engine/troupe/checkpoint/blob"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/loopback"
	"github.com/troupe-engine/troupe/internal/testkit/storetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

const (
	bucket    = "checkpoints"
	accessKey = "tester"
	secretKey = "only-for-this-test"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// startServer runs SeaweedFS on loopback until the test ends, and keeps the
// client from looking anywhere else for settings or credentials.
func startServer(t *testing.T) (endpoint string, client *s3.Client) {
	weed, err := exec.LookPath("weed")
	if err != nil {
		testenv.Missing(t, "SeaweedFS, with weed on the PATH")
	}
	dir := t.TempDir()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_ACCESS_KEY_ID", accessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", secretKey)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_RESPONSE_CHECKSUM_VALIDATION", "when_required") // or it logs each ranged read
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "none"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "none"))

	args := []string{"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.ip.bind=127.0.0.1",
		"-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=4096", "-volume.max=16", "-master.peers=none",
		"-filer.localSocket=" + filepath.Join(dir, "f"), "-s3.localSocket=" + filepath.Join(dir, "s")}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{"port.grpc", "port"} {
			addr, err := loopback.FreeAddr()
			if err != nil {
				t.Fatal(err)
			}
			_, port, _ := net.SplitHostPort(addr)
			args, endpoint = append(args, fmt.Sprintf("-%s.%s=%s", part, flag, port)), "http://"+addr
			t.Cleanup(func() { os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", part, port)) }) // no flag moves it
		}
	}
	var log bytes.Buffer
	server := exec.Command(weed, args...)
	server.Dir, server.Stdout, server.Stderr = dir, &log, &log
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		if _ = server.Wait(); t.Failed() {
			t.Logf("the server's log ends:\n%s", log.Bytes()[max(log.Len()-4000, 0):])
		}
	})

	client = s3.New(s3.Options{
		BaseEndpoint: &endpoint, Region: "us-east-1", UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	// A new server takes one write, and then stalls for 15 s before the next.
	for poll, writes := time.Tick(100*time.Millisecond), 0; writes < 2; <-poll {
		_, refused := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(bucket)})
		_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(bucket), Key: aws.String("probe"), Body: bytes.NewReader(make([]byte, 1<<20))})
		if err == nil {
			writes++
		} else if ctx.Err() != nil {
			t.Fatalf("the server did not come up: %v", errors.Join(refused, err))
		}
	}
	return endpoint, client
}

func locate(endpoint, bucket, name string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=%s&region=us-east-1&use_path_style=true", bucket, name, endpoint)
}

func TestARealServer(t *testing.T) {
	endpoint, client := startServer(t)
	storetest.Run(t, func(name string) string { return locate(endpoint, bucket, name) })

	t.Run("no parts are left of failed uploads", func(t *testing.T) {
		open, err := client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: aws.String(bucket)})
		if err != nil {
			t.Fatal(err)
		}
		for _, upload := range open.Uploads {
			t.Errorf("an upload of %s is open", *upload.Key)
		}
	})
	t.Run("a missing bucket is not an empty series", func(t *testing.T) {
		if err := latest(t, locate(endpoint, "misspelt", "run")); !errors.Is(err, errs.FailedPrecondition) || errors.Is(err, errs.NotFound) {
			t.Errorf("got the error %v", err)
		}
	})
	t.Run("nor are wrong credentials", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
		if err := latest(t, locate(endpoint, bucket, "series")); err == nil || errors.Is(err, errs.NotFound) {
			t.Errorf("got the error %v", err)
		}
	})
	t.Run("nor is a server that fails", func(t *testing.T) {
		failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
		defer failing.Close()
		t.Setenv("AWS_MAX_ATTEMPTS", "1")
		if err := latest(t, locate(failing.URL, bucket, "series")); !errors.Is(err, errs.Unavailable) {
			t.Errorf("got the error %v", err)
		}
	})
	t.Run("memory", func(t *testing.T) {
		storetest.SavesInLittleMemory(t, locate(endpoint, bucket, "large"), 64, func(save func()) uint64 { return peakOf(t, save) })
	})
}

func latest(t *testing.T, location string) error {
	series, err := checkpoint.OpenSeries(t.Context(), location, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer series.Close()
	_, err = series.Latest(t.Context())
	return err
}
