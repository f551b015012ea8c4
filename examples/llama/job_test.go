//go:build linux

package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe-engine/troupe/internal/loopback"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A job starts processes of the example, as a launcher would.
type job struct {
	*testing.T
	env []string
}

func newJob(t *testing.T, size int) job {
	addr, err := loopback.FreeAddr()
	ok(t, err)
	return job{t, append(os.Environ(), asExample+"=1", "TROUPE_ADDR="+addr, "TROUPE_SECRET="+rand.Text(), fmt.Sprint("TROUPE_SIZE=", size))}
}

type process struct {
	*exec.Cmd
	out, notes *bufio.Reader
}

func (j job) start(rank int, dir string, args ...string) process {
	self, err := os.Executable()
	ok(j.T, err)
	ctx, cancel := context.WithTimeout(j.Context(), testLimit)
	cmd := exec.CommandContext(ctx, self, append([]string{"-model", dir}, args...)...)
	cmd.Env, cmd.SysProcAttr = append(j.env, fmt.Sprint("TROUPE_RANK=", rank)), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	ok(j.T, err)
	notes, err := cmd.StderrPipe()
	ok(j.T, err)
	ok(j.T, cmd.Start())
	j.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	return process{cmd, bufio.NewReader(out), bufio.NewReader(notes)}
}

// ends waits for p, and checks its status, what else it printed, and a part of what else it noted.
func (j job) ends(p process, status int, printed, noted string) {
	j.Helper()
	out, _ := io.ReadAll(p.out)
	notes, _ := io.ReadAll(p.notes)
	if err := p.Wait(); p.ProcessState.ExitCode() != status || string(out) != printed || !strings.Contains(string(notes), noted) {
		j.Errorf("it printed %q and ended with %v, %q; want %q, %d and %q", out, err, notes, printed, status, noted)
	}
}

func (j job) notes(p process, want string) {
	j.Helper()
	if line, err := p.notes.ReadString('\n'); !strings.Contains(line, want) {
		j.Fatalf("it noted %q, %v, want %q", line, err, want)
	}
}

func TestTwoProcessesGiveTheSameTokensAndOnlyTheFirstPrints(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	dir, j := smallModel(t, nil, nil), newJob(t, 2)
	args := []string{"-prompt", "hello", "-tokens", "9"}
	first, second := j.start(0, dir, args...), j.start(1, dir, append(args, "-replicas", "2")...)
	j.ends(first, 0, "hello"+continued(t, dir, "hello", 9)+"\n", "")
	j.ends(second, 0, "", "")
}

func TestAProcessWithAnotherModelIsTurnedAway(t *testing.T) {
	t.Parallel()
	dir, j := smallModel(t, nil, nil), newJob(t, 2)
	j.start(0, dir, "-listen", ":0")
	j.ends(j.start(1, dir, "-listen", ":0", "-quantize"), 1, "", "-quantize=true, but the first has")
}

func TestOpenRequestsFinishThroughAKill(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const tokens = 40
	dir, j := smallModel(t, nil, spoil), newJob(t, 3)
	start := func(rank int) process { return j.start(rank, dir, "-listen", ":0") }
	first, victim, last := start(0), start(1), start(2)
	line, _ := first.out.ReadString('\n')
	c := newClient(t, line)
	c.answers(`{"prompt": "z"}`, 500, "NaN") // which must leave the processes in step

	open := map[string]*answer{"hello": c.stream("hello", tokens), "world": c.stream("world", tokens)}
	ok(t, victim.Process.Kill())
	for prompt, a := range open {
		if err, want := a.read(endless), continued(t, dir, prompt, tokens); err != nil || a.text != want {
			t.Errorf("%s gave %q, %v, want %q", prompt, a.text, err, want)
		}
	}
	j.notes(first, "going on with 2 replicas")

	replacement := start(1)
	j.notes(first, "going on with 3 replicas")
	c.answers(`{"prompt": "hello", "max_tokens": 9}`, 200, open["hello"].text[:9])
	ok(t, first.Process.Signal(syscall.SIGTERM))
	for _, p := range []process{first, last, replacement} {
		j.ends(p, 0, "", "")
	}
}
