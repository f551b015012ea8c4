//go:build linux

package cloudtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	_ "gocloud.dev/blob/s3blob"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
)

const (
	accessKey = "tester"
	secretKey = "only-for-this-test"
)

func setUpAWS(dir string, metadata *httptest.Server) error {
	const profile = "[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n"
	file := filepath.Join(dir, "aws")
	profiles := fmt.Sprintf(profile+profile+profile+"[empty]\n",
		"default", accessKey, secretKey, "wrong-key", "mistyped", secretKey, "wrong-secret", accessKey, "mistyped")
	return errors.Join(os.WriteFile(file, []byte(profiles), 0o600),
		setenv("AWS_SHARED_CREDENTIALS_FILE="+file, "AWS_CONFIG_FILE="+file+".none", "AWS_EC2_METADATA_SERVICE_ENDPOINT="+metadata.URL))
}

// A seaweed is SeaweedFS's S3 server.
type seaweed struct {
	*cloud
	direct string
	client *s3.Client
}

func startS3(t *testing.T) *seaweed {
	dir, addr := t.TempDir(), ""
	args := []string{"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.ip.bind=127.0.0.1",
		"-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=4096", "-volume.max=16", "-master.peers=none",
		"-filer.localSocket=" + filepath.Join(dir, "f"), "-s3.localSocket=" + filepath.Join(dir, "s")}
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{"port.grpc", "port"} {
			var port string
			addr, port = freeAddr(t)
			args = append(args, fmt.Sprintf("-%s.%s=%s", part, flag, port))
			t.Cleanup(func() { os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", part, port)) }) // no flag moves it
		}
	}
	server := exec.Command("weed", args...)
	server.Dir, server.Env = dir, append(os.Environ(), "AWS_ACCESS_KEY_ID="+accessKey, "AWS_SECRET_ACCESS_KEY="+secretKey)
	serve(t, "SeaweedFS, with weed on the PATH", server)

	s := &seaweed{cloud: newCloud(t, forwardTo(t, addr)), direct: "http://" + addr}
	s.locateIn = func(bucket, name string) string { return locateS3(s.proxy.URL, bucket, name) }
	s.client = s3.New(s3.Options{
		BaseEndpoint: &s.direct, Region: "us-east-1", UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	return s
}

func (s *seaweed) await(t *testing.T) {
	for range 2 { // a new server takes one write, and then stalls for 15 s before the next
		awaitServer(t, func(ctx context.Context) error {
			_, refused := s.client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(bucket)})
			_, err := s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(bucket), Key: aws.String("probe"), Body: bytes.NewReader(make([]byte, 1<<20))})
			if err != nil {
				return errors.Join(refused, err)
			}
			return nil
		})
	}
}

func locateS3(endpoint, bucket, name string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=%s&region=us-east-1&use_path_style=true", bucket, name, endpoint)
}

func (s *seaweed) leavesNoParts(t *testing.T) {
	open, err := s.client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: aws.String(bucket)})
	must(t, err)
	for _, upload := range open.Uploads {
		t.Errorf("an upload of %s is open", *upload.Key)
	}
}

func (s *seaweed) refusesWrongCredentials(t *testing.T) {
	for _, profile := range []string{"wrong-key", "wrong-secret", "empty"} {
		location := s.locate("series") + "&profile=" + profile
		isOnly(t, latest(t, location), errs.FailedPrecondition)
		isOnly(t, checkpoint.Save(t.Context(), location, model(1, 1, 0)), errs.FailedPrecondition)
		_, err := checkpoint.Load(t.Context(), location)
		isOnly(t, err, errs.FailedPrecondition)
	}
}

func (s *seaweed) refusesAnEndpointWithNoScheme(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	_, err := checkpoint.Load(t.Context(), locateS3(strings.Replace(s.direct, "http://127.0.0.1", "localhost", 1), bucket, "file"))
	isOnly(t, err, errs.FailedPrecondition)
}

// An ETag of S3's is a hash of the content, so before and after the load it is the same.
func (s *seaweed) keepsToAVersionThatComesBack(t *testing.T) {
	const tensors, size = 3, 3 << 20
	write := func(fill byte) { put(t, locateS3(s.direct, bucket, "returning"), foreign(tensors, size, fill)) }
	write(1)
	var returned atomic.Bool
	var oneByOne sync.Mutex
	s.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		oneByOne.Lock()
		defer oneByOne.Unlock()
		replaced := startOf(r) >= 8<<20 && !returned.Load()
		if replaced {
			write(2)
		}
		answer := record(r, server)
		if answer.Header().Set("Last-Modified", oneSecond); replaced {
			write(1)
			returned.Store(true)
		} else if returned.Load() {
			answer.Header().Set("Last-Modified", nextSecond)
		}
		replay(w, answer, answer.Body.Len())
	})
	loads(t, s.locate("returning"), model(tensors, size, 1))
	if !returned.Load() {
		t.Error("the file was not replaced")
	}
}

// The AWS client takes a whole object for the range that it asked for.
func (s *seaweed) refusesAnIgnoredRange(t *testing.T) {
	content := foreign(1, 9<<20, 1)
	put(t, s.locate("unranged"), content)
	s.meddle(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !readsContent(r) {
			server.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		w.Write(content)
	})
	_, err := checkpoint.Load(t.Context(), s.locate("unranged"))
	isOnly(t, err, errs.FailedPrecondition)
}

func (s *seaweed) printsNothing(t *testing.T) {
	s.await(t)
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	must(t, err)
	defer stderr.Close()
	defer func(old *os.File) { os.Stderr = old }(os.Stderr)
	os.Stderr = stderr
	c := model(3, 6<<20, 1)
	must(t, checkpoint.Save(t.Context(), s.locate("quiet"), c))
	loads(t, s.locate("quiet"), c)
	readsEach(t, s.locate("quiet"), c)
	if printed, err := os.ReadFile(stderr.Name()); err != nil || len(printed) > 0 {
		t.Errorf("standard error has %q, and the error is %v", printed, err)
	}
}
