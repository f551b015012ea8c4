//go:build unix

package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	engine "github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
)

func workerCommand(t *testing.T, secret string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"worker"}, args...)...)
	cmd.Env = append(os.Environ(), asTroupe+"=1", "GORACE=atexit_sleep_ms=0", "TROUPE_SECRET="+secret)
	return cmd
}

func TestWorkerServesUntilTerminated(t *testing.T) {
	f, secret := enginetest.New(t), rand.Text()
	cmd := workerCommand(t, secret, "-listen", "127.0.0.1", "-cpus", "2", "-memory", "1 MiB")
	out, err := cmd.StdoutPipe()
	f.OK(err)
	f.OK(cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	f.OK(err)
	addr := strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
	_, err = cluster.Connect(t.Context(), f.Engine, cluster.Description{Jobs: map[string][]string{"w": {addr}}}, cluster.ClientConfig{Secret: secret})
	f.OK(err)

	s := f.S.On("/job:w/task:0/device:CPU:1")
	f.Fails(ops.Fill(s, enginetest.Num(s, 1), 1<<20), engine.ErrResourceExhausted, "limit of 1048576")
	product := ops.MatMul(s, enginetest.M(s), enginetest.M(s))
	f.Reads(product, enginetest.PrintedMM)
	f.OK(cmd.Process.Signal(syscall.SIGTERM))
	f.OK(cmd.Wait())
	f.Fails(ops.Neg(s, product), engine.ErrUnavailable, "the worker has stopped")
}

func TestWorkerNamesWhatIsWrong(t *testing.T) {
	secret := rand.Text()
	for _, c := range []struct{ secret, args, input, want string }{
		{secret, "", "", "either -listen or -cluster"},
		{"", "-listen 127.0.0.1", "", "TROUPE_SECRET"},
		{"short", "-listen 127.0.0.1", "", "too short"},
		{secret, "-listen :7000", "", "names no host"},
		{secret, "-listen 127.0.0.1 -memory 8G", "", "500MB or 8GiB"},
		{secret, "-listen 127.0.0.1 -cpus 0", "", "number of CPUs"},
		{secret, "-cluster -", `{"cluster": {"w": ["127.0.0.1"]}}`, "has no port"},
		{secret, "-cluster -", `{"cluster": {"w": ["127.0.0.1:1"]}}`, `"task" is missing`},
	} {
		cmd := workerCommand(t, c.secret, strings.Fields(c.args)...)
		cmd.Stdin = strings.NewReader(c.input)
		out, err := cmd.CombinedOutput()
		if _, failed := errors.AsType[*exec.ExitError](err); !failed || !strings.Contains(string(out), c.want) {
			t.Errorf("%q: got %v and %q, want a failure that says %q", c.args, err, out, c.want)
		}
	}
}

func TestWorkerReadsPlaintextAsAJobDoes(t *testing.T) {
	cmd := workerCommand(t, "short", "-listen", "127.0.0.1")
	cmd.Env = append(cmd.Env, "TROUPE_PLAINTEXT=true")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "neither 0 nor 1") {
		t.Errorf("got %v and %q", err, out)
	}
}
