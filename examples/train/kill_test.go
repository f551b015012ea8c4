//go:build unix

package main

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// command returns the train command, as a process of its own.
func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asTrain+"=1", testenv.ChildRace)
	return cmd
}

func TestKillingARunChangesNoWeight(t *testing.T) {
	testenv.Slow(t)
	kills, epochs := 20, 12
	if testenv.Race {
		kills, epochs = 3, 2
	}
	args := small(t, "-decay", "-epochs", strconv.Itoa(epochs), "-save-every", "1", "-checkpoint")
	began := time.Now()
	_, want := results(t, output(t, append(args, t.TempDir())...))
	perStep := time.Since(began) / time.Duration(4*epochs)

	args = append(args, t.TempDir())
	for range kills {
		cmd := command(t, args...)
		stdout, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		_, _ = stdout.Read(make([]byte, 1)) // it has resumed, or ended its first epoch
		time.Sleep(rand.N(4 * perStep))     // picks the moment; any must do
		_ = cmd.Process.Kill()
		if err := cmd.Wait(); cmd.ProcessState.Exited() && err != nil {
			t.Fatalf("a run failed by itself: %v", err)
		}
	}
	if _, got := results(t, output(t, args...)); got != want {
		t.Errorf("after %d kills the weights are %s, and without any %s", kills, got, want)
	}
}
