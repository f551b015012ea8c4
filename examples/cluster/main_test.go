//go:build linux

package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// With asExample set, the test binary is the example.
const asExample = "TROUPE_TEST_AS_EXAMPLE"

func TestMain(m *testing.M) {
	if os.Getenv(asExample) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

// launch returns a command that starts the example with a launcher.
func launch(t *testing.T, steps int, launcher ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, launcher[0], append(launcher[1:], self, "-steps", strconv.Itoa(steps))...)
	cmd.Env = append(os.Environ(), asExample+"=1", testenv.ChildRace)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 15*time.Second
	return cmd
}

// estimate works the result out in one process.
func estimate(t *testing.T, steps int) string {
	var inside int64
	for i := range steps * blocks {
		inside += countInside(i/blocks, i%blocks)
	}
	points := float64(steps * blocks * blockSize)
	pi := 4 * float64(inside) / points
	if math.Abs(pi-math.Pi) > 8/math.Sqrt(points) { // five standard errors
		t.Errorf("%d steps give %v", steps, pi)
	}
	return fmt.Sprintf("pi %.6f\n", pi)
}

func allAgree(t *testing.T, cmd *exec.Cmd, size, steps int) {
	out, err := cmd.CombinedOutput()
	if err != nil || strings.Count(string(out), estimate(t, steps)) != size {
		t.Fatalf("got the error %v, want %d times %q in:\n%s", err, size, estimate(t, steps), out)
	}
	for rank := range size {
		if !strings.Contains(string(out), fmt.Sprintf("rank %d of %d,", rank, size)) {
			t.Errorf("there is no rank %d in:\n%s", rank, out)
		}
	}
}

func TestUnderTroupeRun(t *testing.T) {
	testenv.NotQuick(t)
	if _, err := exec.LookPath("go"); err != nil {
		testenv.Missing(t, "the go command")
	}
	troupe := filepath.Join(t.TempDir(), "troupe")
	if out, err := exec.Command("go", "build", testenv.RaceFlag, "-ldflags=-s", "-o", troupe, "../../cmd/troupe").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Run("every process gets the result", func(t *testing.T) {
		allAgree(t, launch(t, 10, troupe, "run", "-n", "4", "--"), 4, 10)
	})
	t.Run("a killed process is replaced and let in", func(t *testing.T) {
		// The job is endless, so it cannot finish before the replacement comes.
		cmd := launch(t, math.MaxInt32, troupe, "run", "-n", "3", "-restarts", "1", "--")
		until := follow(t, cmd)
		pids := map[string]int{}
		for range 3 {
			joined := until(`rank (\d) of 3, pid (\d+)`)
			pids[joined[1]], _ = strconv.Atoi(joined[2])
		}
		if pids["1"] == 0 {
			t.Fatalf("there is no rank 1 among %v", pids)
		}
		if err := syscall.Kill(pids["1"], syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		until(`^\[1\] rank 2 of 3`)
	})
}

// follow starts cmd, and returns a function that waits for a line of its output.
// At the end of the test it stops cmd.
func follow(t *testing.T, cmd *exec.Cmd) (until func(pattern string) []string) {
	out, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // its context has ended
	lines := bufio.NewScanner(out)
	return func(pattern string) []string {
		for wanted := regexp.MustCompile(pattern); lines.Scan(); {
			t.Log(lines.Text())
			if match := wanted.FindStringSubmatch(lines.Text()); match != nil {
				return match
			}
		}
		t.Fatalf("no line matches %q", pattern)
		return nil
	}
}

func TestUnderOpenMPI(t *testing.T) {
	testenv.Slow(t)
	if version, _ := exec.Command("mpirun", "--version").Output(); !strings.Contains(string(version), "Open MPI") {
		testenv.Missing(t, "Open MPI (openmpi-bin on Debian)")
	}
	// Open MPI listens on every interface, so it gets a network of its own.
	isolated := []string{"unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
	if out, err := exec.Command(isolated[0], append(isolated[1:], "true")...).CombinedOutput(); err != nil {
		testenv.Missing(t, fmt.Sprintf("unshare, ip and a kernel that allows user namespaces (%v: %s)", err, out))
	}
	cmd := launch(t, 10, append(isolated, strings.Fields(`mpirun -n 3 --allow-run-as-root --oversubscribe --bind-to none
		--mca oob_tcp_if_include lo -x TROUPE_SECRET -x TROUPE_ADDR`)...)...)
	cmd.Env = append(cmd.Env, "TROUPE_SECRET="+rand.Text(), "TROUPE_ADDR=127.0.0.1:7070", "TMPDIR="+t.TempDir())
	allAgree(t, cmd, 3, 10)
}
