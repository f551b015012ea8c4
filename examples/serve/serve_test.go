//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	s := start(t, 1)
	const vector = `{"vector": [1, 2, 3, 4, 5, 6, 7, 8]`
	for body, says := range map[string]string{
		``:                   "unexpected end",
		`{"vector": "x"}`:    "cannot unmarshal",
		`{"vector": [1, 2]}`: "must have 8 numbers, not 2",
		`{"vector": [1e30, 2, 3, 4, 5, 6, 7, 8]}`: "between",
		vector + `, "k": 0}`:                      "k must be",
		vector + `, "k": 1001}`:                   "k must be",
		vector + `, "timeout_ms": -1}`:            "timeout_ms must be",
		strings.Repeat(" ", maxBodyBytes+1):       "too large",
	} {
		s.answers(body, http.StatusBadRequest, says)
	}
	q := randomQuery(maxTimeout)
	q.K = maxK // more than any shard has
	s.ok(s.search(t.Context(), q))
}

func TestBadFlagsSayWhatIsWrong(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for args, says := range map[string]string{
		"-quorum 4":                      "-quorum must be from 1 to 3, not 4",
		"-shards 0":                      "-shards must be",
		"extra":                          `"extra" is not a flag`,
		"-addr " + taken.Addr().String(): "address already in use",
	} {
		if out, err := example(strings.Fields(args)...).CombinedOutput(); err == nil || !strings.Contains(string(out), says) {
			t.Errorf("%s gave the error %v and %q, want %q", args, err, out, says)
		}
	}
}

func TestAShardWithNoVectorsStillCounts(t *testing.T) {
	inOneAndThreeProcesses(t, func(s *service) {
		q := &query{Vector: appendVector(nil, 0, testDim), K: 5, TimeoutMS: maxTimeout.Milliseconds()}
		s.answers(q.String(), http.StatusOK, `{"neighbours":[{"id":0,"squared_distance":0}],"partial":false}`)
	}, "-vectors", "1")
}

func TestLoadIsShed(t *testing.T) {
	s := start(t, 1, "-stall", "2", "-quorum", "3", "-in-flight", "1")
	s.answers(randomQuery(200*time.Millisecond).String(), http.StatusServiceUnavailable, "deadline exceeded")

	ctx, hangUp := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.search(ctx, randomQuery(maxTimeout)) }()
	s.until("the search began", func() bool { return s.aSearchAwaits(2) })
	if s.answers(randomQuery(0).String(), http.StatusTooManyRequests, "running already").Header.Get("Retry-After") == "" {
		t.Error("429 comes without Retry-After")
	}
	hangUp()
	<-ended
	s.until("the hang-up reached the stalled kernel", func() bool {
		return s.hasMetric("troupe_op_failures_total", `troupe_op_name="custom"`, `error_type="canceled"`)
	})
}

// The request's body comes after the signal, so every shard must still be at work.
func TestSIGTERMLetsRequestsFinish(t *testing.T) {
	inOneAndThreeProcesses(t, func(s *service) {
		s.ok(s.search(t.Context(), randomQuery(maxTimeout))) // a shard that is still joining has nothing to drain
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
		s.ok(err)
		defer conn.Close()
		q, from := randomQuery(maxTimeout), bufio.NewReader(conn)
		fmt.Fprintf(conn, "POST /search HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(q.String()))
		_, err = http.ReadResponse(from, nil) // the handler has begun
		s.ok(err)
		s.signal(syscall.SIGTERM)
		s.line("draining")

		fmt.Fprint(conn, q)
		response, err := http.ReadResponse(from, nil)
		s.ok(err)
		var got answer
		s.ok(json.NewDecoder(response.Body).Decode(&got))
		if want := bruteForce(q, nil, 0); got.Partial || !slices.Equal(got.Neighbours, want) {
			s.Errorf("got %v, want %v", got, want)
		}
		s.endsCleanly()
	})
}

func TestAFrozenOrDeadProcessIsLeftOut(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := start(t, 3)
	pid := s.measure()[2].pid
	s.ok(syscall.Kill(pid, syscall.SIGSTOP))
	s.until("it froze", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return strings.Contains(string(stat), ") T ")
	})
	s.ok(s.search(t.Context(), randomQuery(maxTimeout), 3))
	s.ok(syscall.Kill(pid, syscall.SIGCONT))
	s.ok(s.search(t.Context(), randomQuery(maxTimeout)))

	s.ok(syscall.Kill(pid, syscall.SIGKILL))
	s.until("it died", func() bool { return syscall.Kill(pid, 0) != nil })
	s.ok(s.search(t.Context(), randomQuery(maxTimeout), 3))
	s.client.CloseIdleConnections()
	s.signal(syscall.SIGTERM)
	if err := s.wait(); s.cmd.ProcessState.ExitCode() != 128+int(syscall.SIGKILL) {
		t.Errorf("the launcher ended with %v, and not with the status of the killed process", err)
	}
}

func TestHealthSaysWhetherAProcessCanWork(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	d := newDrill(t)
	front, status := d.processes[0], func(s *service, want int, says string) {
		t.Helper()
		s.until(fmt.Sprintf("its health was %d, with %q", want, says), func() bool {
			response, text, err := s.request(t.Context(), "GET", "/healthz", "")
			return err == nil && response.StatusCode == want && strings.Contains(text, says)
		})
	}
	status(front, http.StatusOK, "ok")
	d.processes[1].stop()
	d.processes[2].stop()
	status(front, http.StatusServiceUnavailable, "has 1 processes, and the minimum is 2")
	front.answers(randomQuery(0).String(), http.StatusServiceUnavailable, "the minimum is 2")

	d.args = append(d.args, "-admin=127.0.0.1:0")
	shard := d.start(1)
	shard.url = shard.line(`health .* at (http://\S+)`)[1]
	status(shard, http.StatusOK, "ok")
	status(front, http.StatusOK, "ok")

	// The shard outlasts the front, and joins the next, which starts without process 2.
	front.stop()
	status(shard, http.StatusServiceUnavailable, "")
	front = d.start(0)
	front.url = front.line(`serving .* at (http://\S+)`)[1]
	status(shard, http.StatusOK, "ok")
	front.ok(front.search(t.Context(), randomQuery(maxTimeout), 3))
}

func TestSearchesThatPileUpStopWaitingForAStuckShard(t *testing.T) {
	f := &front{slots: make(chan struct{}, 8), lastWhole: time.Now().Add(-time.Minute)}
	for taken, want := range []time.Duration{25, 25, 25, 25, 25, 25, 1, 1} {
		if got := f.cutoff(50 * time.Second); got != want*time.Second {
			t.Errorf("with %d slots taken, the cut-off is %v", taken, got)
		}
		f.slots <- struct{}{}
	}
	f.lastShard = 1
	f.merge(1, []seat{{shard: 1}}, [][]float64{{}})
	if got := f.cutoff(time.Hour); got != time.Hour/2 {
		t.Errorf("after a whole answer, the cut-off is %v", got)
	}
}
