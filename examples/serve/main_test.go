//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// With asExample set, the test binary is the example.
const asExample = "TROUPE_TEST_AS_EXAMPLE"

var scratch string

func TestMain(m *testing.M) {
	if os.Getenv(asExample) != "" {
		reportOnSignal()
		hangOnSignal()
		main()
		return
	}
	testenv.Overlap(4)
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		os.RemoveAll(scratch)
		testenv.Exit(status)
	}))
}

// reportOnSignal lets a test measure the processes that serve no HTTP.
func reportOnSignal() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			rank, _ := strconv.Atoi(os.Getenv("TROUPE_RANK"))
			fmt.Println("usage", rank, os.Getpid(), runtime.NumGoroutine(), memory.HeapAlloc)
		}
	}()
}

var buildLauncher = sync.OnceValues(func() (path string, err error) {
	if scratch, err = os.MkdirTemp("", "serve"); err != nil {
		return "", err
	}
	path = filepath.Join(scratch, "troupe")
	if out, err := exec.Command("go", "build", testenv.RaceFlag, "-ldflags=-s", "-o", path, "../../cmd/troupe").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
})

const (
	testDim    = 8
	testShards = 3
	patience   = time.Minute
)

var testVectors = testenv.Size(1500, 150)

// A service is the example, running.
type service struct {
	*testing.T
	processes int
	url       string
	client    *http.Client
	cmd       *exec.Cmd
	lines     chan string
	stderr    bytes.Buffer
	stopped   bool
}

func inOneAndThreeProcesses(t *testing.T, test func(s *service), args ...string) {
	t.Run("one process", func(t *testing.T) { test(start(t, 1, args...)) })
	t.Run("three processes", func(t *testing.T) { test(start(t, 3, args...)) })
}

func example(args ...string) *exec.Cmd {
	self, _ := os.Executable()
	cmd := exec.Command(self, append([]string{"-addr", "127.0.0.1:0", "-vectors", strconv.Itoa(testVectors), "-dim", strconv.Itoa(testDim)}, args...)...)
	cmd.Env = append(os.Environ(), asExample+"=1", "TROUPE_SECRET=", testenv.ChildRace)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// start returns once the service listens. Unless the test stops it, it must exit cleanly afterwards.
func start(t *testing.T, processes int, args ...string) *service {
	s := &service{T: t, processes: processes, cmd: example(args...)}
	if processes > 1 {
		if _, err := exec.LookPath("go"); err != nil {
			testenv.Missing(t, "the go command")
		}
		launcher, err := buildLauncher()
		s.ok(err)
		s.cmd.Path, s.cmd.Args = launcher, append([]string{launcher, "run", "-n", strconv.Itoa(processes), "-keep-going", "--"}, s.cmd.Args...)
	}
	s.launch()
	s.url = s.line(`^(?:\[0\] )?serving .* at (http://\S+)`)[1]
	return s
}

// launch starts s.cmd. Its lines must be read, since only so many are kept.
func (s *service) launch() {
	out, err := s.cmd.StdoutPipe()
	s.ok(err)
	s.cmd.Stderr = &s.stderr
	s.ok(s.cmd.Start())
	s.lines = make(chan string, 1024)
	go func() {
		defer close(s.lines)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			s.lines <- lines.Text()
		}
	}()
	s.client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}, Timeout: patience}
	s.Cleanup(func() {
		if !s.stopped {
			s.signal(syscall.SIGCONT)
			s.stop()
		}
		if s.Failed() {
			s.Logf("its errors begin:\n%.4000s", &s.stderr)
		}
	})
}

func (s *service) stop() {
	s.client.CloseIdleConnections()
	s.signal(syscall.SIGTERM)
	s.endsCleanly()
}

// endsCleanly follows a SIGTERM, which a launcher reports in its status.
func (s *service) endsCleanly() {
	want := 0
	if s.processes > 1 {
		want = 128 + int(syscall.SIGTERM)
	}
	if err := s.wait(); s.cmd.ProcessState.ExitCode() != want || strings.Contains(s.stderr.String(), "serve: ") {
		s.Errorf("after SIGTERM: %v", err)
	}
}

func (s *service) ok(err error) {
	if s.Helper(); err != nil {
		s.Fatal(err)
	}
}

func (s *service) signal(sig os.Signal) {
	if err := s.cmd.Process.Signal(sig); err != nil {
		s.Error(err)
	}
}

// line waits for a line of output.
func (s *service) line(pattern string) []string {
	s.Helper()
	for wanted := regexp.MustCompile(pattern); ; {
		select {
		case line, open := <-s.lines:
			if !open {
				s.Fatalf("it ended with no line like %q", pattern)
			}
			if match := wanted.FindStringSubmatch(line); match != nil {
				return match
			}
		case <-time.After(patience):
			s.Fatalf("no line like %q came", pattern)
		}
	}
}

func (s *service) wait() error {
	s.stopped = true
	defer s.client.CloseIdleConnections()
	defer time.AfterFunc(patience, func() { _ = s.cmd.Process.Kill() }).Stop()
	for line := range s.lines {
		if strings.Contains(line, "serving") {
			s.Errorf("a second process serves HTTP: %s", line)
		}
	}
	return s.cmd.Wait()
}

type usage struct{ pid, goroutines, heap int }

// measure returns the usage of each process, by its number.
func (s *service) measure() []usage {
	s.signal(syscall.SIGUSR1)
	all := make([]usage, s.processes)
	for range all {
		var rank int
		var u usage
		_, err := fmt.Sscan(s.line(`usage (.*)`)[1], &rank, &u.pid, &u.goroutines, &u.heap)
		s.ok(err)
		all[rank%s.processes] = u
	}
	return all
}

// until polls, for another process gives no event to wait on.
func (s *service) until(what string, happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("it never happened that %s", what)
		}
	}
}

func (s *service) request(ctx context.Context, method, path, body string) (*http.Response, string, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	request.Header["Idempotency-Key"] = nil // send it again if the server had just closed an unused connection
	response, err := s.client.Do(request)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response, string(text), err
}

func (s *service) get(path string) string {
	s.Helper()
	_, text, err := s.request(s.Context(), "GET", path, "")
	s.ok(err)
	return text
}

// answers checks the status of a search, and a part of its text.
func (s *service) answers(body string, status int, says string) *http.Response {
	s.Helper()
	response, text, err := s.request(s.Context(), "POST", "/search", body)
	s.ok(err)
	if response.StatusCode != status || !strings.Contains(text, says) {
		s.Errorf("%.60s got %s %q, want %d and %q", body, response.Status, text, status, says)
	}
	return response
}

// aSearchAwaits reports whether the recorder shows a search that waits for that shard alone.
func (s *service) aSearchAwaits(shard int) bool {
	var report struct {
		Rounds []struct {
			Key     string
			Missing []int `json:"missing_ranks"`
		} `json:"open_rounds"`
	}
	s.ok(json.Unmarshal([]byte(s.get("/debug/troupe?format=json")), &report))
	for _, r := range report.Rounds {
		if r.Key == "search" && slices.Equal(r.Missing, []int{shard}) {
			return true
		}
	}
	return false
}

func randomQuery(timeout time.Duration) *query {
	q := &query{K: 1 + rand.IntN(20), TimeoutMS: timeout.Milliseconds()}
	for range testDim {
		q.Vector = append(q.Vector, float32(rand.IntN(256)))
	}
	return q
}

func (q *query) String() string {
	text, _ := json.Marshal(q)
	return string(text)
}

// search checks that the answer to q is exact, and lacks just the given shards.
func (s *service) search(ctx context.Context, q *query, missing ...int) error {
	response, text, err := s.request(ctx, "POST", "/search", q.String())
	if err != nil {
		return err
	}
	var got answer
	want := bruteForce(q, missing, 0)
	if json.Unmarshal([]byte(text), &got) != nil || !slices.Equal(got.Neighbours, want) ||
		got.Partial != (len(missing) > 0) || !slices.Equal(got.MissingShards, missing) {
		return fmt.Errorf("%v got %s %s, want %v without the shards %v", q, response.Status, text, want, missing)
	}
	return nil
}

// addedVectors is how many a shard brings that is added to those.
var addedVectors = testVectors / testShards

var allVectors = sync.OnceValue(func() (all [][]float32) {
	for id := range testVectors + addedVectors {
		all = append(all, appendVector(nil, id, testDim))
	}
	return all
})

// bruteForce shares nothing with the service but the vectors. At most one shard is added.
func bruteForce(q *query, missing []int, added int) (nearest []neighbour) {
	ids := testVectors + addedVectors
	var keys []int // the distance, and then the id
	for id, vector := range allVectors()[:testVectors+added*addedVectors] {
		shard := 1 + id%testShards
		if id >= testVectors {
			shard = testShards + 1
		}
		if slices.Contains(missing, shard) {
			continue
		}
		distance := 0
		for i, x := range vector {
			distance += int(x-q.Vector[i]) * int(x-q.Vector[i])
		}
		keys = append(keys, distance*ids+id)
	}
	slices.Sort(keys)
	for _, key := range keys[:min(q.K, len(keys))] {
		nearest = append(nearest, neighbour{key % ids, float64(key / ids)})
	}
	return nearest
}
