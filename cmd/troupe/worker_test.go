//go:build unix

package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	engine "github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
)

func workerCommand(t *testing.T, secret string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], append([]string{"worker"}, args...)...)
	cmd.Env = append(os.Environ(), asTroupe+"=1", testenv.ChildRace, "TROUPE_SECRET="+secret)
	return cmd
}

// connectTo starts a worker, and makes it task 0 of the job w.
func connectTo(f *enginetest.Fixture, cmd *exec.Cmd, secret string) {
	out, err := cmd.StdoutPipe()
	f.OK(err)
	f.OK(cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	f.OK(err)
	addr := strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
	_, err = cluster.Connect(f.Context(), f.Engine, cluster.Description{Jobs: map[string][]string{"w": {addr}}}, cluster.ClientConfig{Secret: secret})
	f.OK(err)
}

func TestWorkerServesUntilTerminated(t *testing.T) {
	t.Parallel()
	f, secret := enginetest.New(t), rand.Text()
	cmd := workerCommand(t, secret, "-listen", "127.0.0.1", "-cpus", "2", "-memory", "1 MiB")
	connectTo(f, cmd, secret)

	s := f.S.On("/job:w/task:0/device:CPU:1")
	f.Fails(ops.Fill(s, enginetest.Num(s, 1), 1<<20), engine.ErrResourceExhausted, "limit of 1048576")
	product := ops.MatMul(s, enginetest.M(s), enginetest.M(s))
	f.Reads(product, enginetest.PrintedMM)
	f.OK(cmd.Process.Signal(syscall.SIGTERM))
	f.OK(cmd.Wait())
	f.Fails(ops.Neg(s, product), engine.ErrUnavailable, "the worker has stopped")
}

func TestWorkerReadsASecretFile(t *testing.T) {
	t.Parallel()
	f, secret, file := enginetest.New(t), rand.Text(), filepath.Join(t.TempDir(), "secrets")
	f.OK(os.WriteFile(file, []byte(secret+"\r\n"), 0o600))
	cmd := workerCommand(t, "", "-listen", "127.0.0.1", "-cpus", "1")
	cmd.Env = append(cmd.Env, "TROUPE_SECRET_FILE="+file)
	connectTo(f, cmd, secret)
	f.OK(cmd.Process.Signal(syscall.SIGTERM))
	f.OK(cmd.Wait())
}

func TestWorkerNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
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

func TestWorkerReadsItsVariablesAsAJobDoes(t *testing.T) {
	t.Parallel()
	for variable, want := range map[string]string{
		"TROUPE_PLAINTEXT=true": "TROUPE_PLAINTEXT is neither 0 nor 1",
		"TROUPE_SECRET_FILE=x":  "TROUPE_SECRET and TROUPE_SECRET_FILE are both set",
		"TROUPE_TRANSPORT=shm":  "TROUPE_TRANSPORT is neither auto nor tcp",
	} {
		cmd := workerCommand(t, "short", "-listen", "127.0.0.1")
		cmd.Env = append(cmd.Env, variable)
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v and %q", variable, err, out)
		}
	}
}

func TestWorkerSharesMemoryUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	for transport, shares := range map[string]bool{"": runtime.GOOS == "linux", "tcp": false} {
		f, secret := enginetest.New(t), rand.Text()
		cmd := workerCommand(t, secret, "-listen", "127.0.0.1", "-cpus", "1")
		cmd.Env = append(cmd.Env, "TROUPE_TRANSPORT="+transport)
		connectTo(f, cmd, secret)
		s := f.S.On(f.Parallel("CPU:0", "/job:w/task:0/device:CPU:0"))
		f.Reads(ops.Sum(s, ops.AllReduce(s, ops.Fill(s, enginetest.Num(s, 1), 100_000), collectives.Sum)), "float32 200000")
		page := httptest.NewRecorder()
		f.Engine.DebugHandler().ServeHTTP(page, httptest.NewRequest("GET", "/?format=json", nil))
		if want := map[bool]string{true: `"shared memory"`, false: `with TLS"`}[shares]; !strings.Contains(page.Body.String(), want) {
			t.Errorf("with the transport %q, the debug page lacks %s: %s", transport, want, page.Body)
		}
		f.OK(cmd.Process.Signal(syscall.SIGTERM))
		f.OK(cmd.Wait())
	}
}

func TestTheListenVariableOverridesWhatItNames(t *testing.T) {
	for by, want := range map[string]string{"": "head:7000", "0.0.0.0": "0.0.0.0:7000", "[::]": "[::]:7000", ":7001": "head:7001", "a:1": "a:1"} {
		if got := overridden("head:7000", by); got != want {
			t.Errorf("%q gave %q, want %q", by, got, want)
		}
	}
}
