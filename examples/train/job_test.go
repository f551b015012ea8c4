//go:build unix

package main

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/internal/loopback"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A job has the test's own process as rank 0, so that the test can act between
// two of its lines.
type job struct {
	*testing.T
	args []string
}

func newJob(t *testing.T, size int, args []string) job {
	addr, err := loopback.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("TROUPE_RANK", "0")
	t.Setenv("TROUPE_SIZE", strconv.Itoa(size))
	t.Setenv("TROUPE_ADDR", addr)
	t.Setenv("TROUPE_SECRET", rand.Text())
	return job{t, args}
}

func (j job) start(rank int) *exec.Cmd {
	cmd, out := command(j.T, j.args...), new(strings.Builder)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, fmt.Sprint("TROUPE_RANK=", rank)), out, out
	if err := cmd.Start(); err != nil {
		j.Fatal(err)
	}
	return cmd
}

// A watcher is told of each line as it is written.
type watcher struct {
	strings.Builder
	see func(line string)
}

func (w *watcher) Write(line []byte) (int, error) {
	w.see(string(line))
	return w.Builder.Write(line)
}

func (j job) lead(see func(line string)) string {
	out := &watcher{see: see}
	if err := attempt(j.Context(), out, j.args...); err != nil {
		j.Fatalf("%v, after:\n%s", err, out)
	}
	return out.String()
}

// endsWith checks a process's weights, and returns its output.
func (j job) endsWith(cmd *exec.Cmd, want string) string {
	err := cmd.Wait()
	out := fmt.Sprint(cmd.Stdout)
	if _, got := results(j.T, out); err != nil || got != want {
		j.Errorf("a process ended with the error %v and not the weights %s:\n%s", err, want, out)
	}
	return out
}

func TestProcessesGiveTheWeightsOfReplicas(t *testing.T) {
	testenv.Slow(t)
	args := small(t, "-epochs", testenv.Size("3", "2"), "-replicas", "2")
	_, want := results(t, output(t, args...))
	j := newJob(t, 2, args)
	other := j.start(1)
	if _, got := results(t, j.lead(func(string) {})); got != want {
		t.Errorf("two processes gave %s, and two replicas %s", got, want)
	}
	j.endsWith(other, want)
}

func TestSurvivorsGoOnAndHandTheStateToAReplacement(t *testing.T) {
	testenv.Slow(t)
	j := newJob(t, 3, small(t, "-epochs", "16", "-batch", "21", "-rate", "0.2", "-momentum", "0.5"))
	victim, survivor := j.start(1), j.start(2)
	var replacement *exec.Cmd
	var patience time.Duration
	out := j.lead(func(line string) {
		switch {
		case strings.HasPrefix(line, "epoch 2/") && victim.ProcessState == nil:
			_ = victim.Process.Kill()
			_ = victim.Wait()
		case line == "replica 0 of 2\n" && replacement == nil:
			replacement, patience = j.start(1), 20*time.Millisecond
		case line == "replica 0 of 3\n":
			patience = 0
		default: // the job must not end before the replacement has asked to join
			time.Sleep(patience)
			patience *= 2
		}
	})
	accuracy, weights := results(t, out)
	if accuracy < 1 || replacement == nil {
		t.Fatalf("rank 0 wrote:\n%s", out)
	}
	j.endsWith(survivor, weights)
	if out := j.endsWith(replacement, weights); !strings.HasPrefix(out, "replica 2 of 3\nresuming at step") {
		t.Errorf("the replacement wrote:\n%s", out)
	}
}
