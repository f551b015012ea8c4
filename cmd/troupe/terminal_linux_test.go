package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

const idle = "while :; do sleep 1 & wait; done"

func TestAJobThatWasStoppedDoesNotPassForFinished(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		s := script(t, "-n 2", `trap 'echo saved; exit 0' TERM INT; echo up; `+idle)
		s.prints("[0] up", "[1] up")
		s.ok(s.cmd.Process.Signal(sig))
		s.prints("[0] saved", "[1] saved")
		s.exits(128 + int(sig))
	}
}

func TestProcessesKeepTheirGraceWhenCtrlCEndsTheReaderToo(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "saved")
	// It writes more than the pipes hold, so troupe has met the broken one before the save ends.
	s := script(t, "-grace 1h", `trap 'trap "" TERM; seq 100000 && echo whole >$SAVED; exit 0' INT; echo up; `+idle, "SAVED="+saved)
	s.prints("[0] up")
	s.ok(s.pipe.Close())
	s.ok(s.cmd.Process.Signal(os.Interrupt))
	s.exits(130)
	if got, err := os.ReadFile(saved); string(got) != "whole\n" {
		t.Errorf("the save has %q, and the error is %v", got, err)
	}
}

func TestAProgramKeepsItsGraceWhenItsWrapperDiesFirst(t *testing.T) {
	t.Parallel()
	// The save outlasts the wrapper, and the time for which the children of any process may.
	const program = `trap 'while [ -e /proc/$PPID ]; do :; done; sleep 0.5; echo saved; exit 0' TERM; echo up; ` + idle
	s := script(t, "-grace 1h", `sh -c "$PROGRAM"; echo wrapper`, "PROGRAM="+program)
	s.prints("[0] up")
	s.ok(s.cmd.Process.Signal(syscall.SIGTERM))
	s.prints("[0] saved")
	s.exits(143)

	s = script(t, "-grace 10ms", `sh -c "trap '' TERM; echo up; sleep 600"; echo wrapper`)
	s.prints("[0] up")
	s.ok(s.cmd.Process.Signal(syscall.SIGTERM))
	s.exits(143, "killing what has not stopped")
}

func TestAJobWhoseReaderHasGoneIsStopped(t *testing.T) {
	t.Parallel()
	s := troupe(t, "run", "-n", "2", "yes")
	s.lines(1)
	s.ok(s.pipe.Close())
	s.stdout.Reset(s.pipe)
	s.exits(141)
}

func TestAReaderThatTakesNothingDoesNotHoldUpAStop(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := script(t, "-grace 10ms", `trap '' TERM; echo up; exec yes`)
	s.prints("[0] up")
	s.ok(s.cmd.Process.Signal(syscall.SIGTERM))
	if _, err := s.alive.Read(make([]byte, 1)); err != io.EOF {
		t.Fatalf("a process was left running: %v", err)
	}
	s.ok(s.pipe.Close())
	s.stdout.Reset(s.pipe)
	s.exits(137)
}

func TestAnUnfinishedLineIsShown(t *testing.T) {
	t.Parallel()
	s := script(t, "-n 2", `
		if [ $TROUPE_RANK = 1 ]; then trap 'echo other; exit 0' USR1; echo up; else
		trap 'printf "\r10%%\r20%%"' USR2; trap '' USR1; trap 'echo done; exit 0' TERM; echo up; fi
		[ $TROUPE_RANK = 0 ] || trap '' USR2; echo set; `+idle)
	s.prints("[0] set", "[0] up", "[1] set", "[1] up")
	for _, step := range []struct {
		sig  syscall.Signal
		want string
	}{{syscall.SIGUSR2, "\r[0] 10%\r[0] 20%"}, {syscall.SIGUSR1, "\n[1] other\n"}, {syscall.SIGTERM, "[0] done\n"}} {
		s.ok(s.cmd.Process.Signal(step.sig))
		got := make([]byte, len(step.want))
		if _, err := io.ReadFull(s.stdout, got); string(got) != step.want {
			t.Fatalf("got %q and the error %v, want %q", got, err, step.want)
		}
	}
	s.exits(143)
}

func TestCtrlZSuspendsTheProcessesUntilTroupeContinues(t *testing.T) {
	t.Parallel()
	s := script(t, "-n 2", `trap 'echo continued' CONT; trap 'exit 0' USR1; echo $$; `+idle)
	lines := s.lines(2)
	s.ok(s.cmd.Process.Signal(syscall.SIGTSTP))
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(s.cmd.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || status.Exited() {
		t.Fatalf("troupe has the status %#x, and the error is %v", status, err)
	}
	for _, line := range lines {
		// The signal has been sent, and takes effect when the process next runs.
		for stat := []byte(nil); !strings.Contains(string(stat), ") T "); {
			var err error
			stat, err = os.ReadFile("/proc/" + strings.Fields(line)[1] + "/stat")
			s.ok(err)
		}
	}
	s.ok(s.cmd.Process.Signal(syscall.SIGCONT))
	s.prints("[0] continued", "[1] continued")
	s.ok(s.cmd.Process.Signal(syscall.SIGUSR1))
	s.exits(0)
}

func TestCtrlZDoesNothingToAContainersFirstProcess(t *testing.T) {
	t.Parallel()
	const unshare = "unshare --map-root-user --pid --fork "
	if exec.Command("sh", "-c", unshare+"true").Run() != nil {
		testenv.Missing(t, "util-linux, and allow user namespaces")
	}
	s := script(t, "", unshare+`"$SELF" run sh -c 'kill -TSTP 1; sleep 0.2; echo on'`, "SELF="+os.Args[0])
	s.prints("[0] [0] on")
	s.exits(0)
}

func TestProcessesThatOutlastASuccessAreNoted(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "run", "-n", "3", "sh", "-c", `[ $TROUPE_RANK = 1 ] || exec sleep 60`)
	cmd.Env = append(os.Environ(), asTroupe+"=1")
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer cmd.Wait()
	defer cmd.Process.Kill()
	want := "troupe: rank 1 exited with status 0, but ranks [0 2] still run and may be waiting for it\n"
	if got, err := bufio.NewReader(stderr).ReadString('\n'); got != want {
		t.Errorf("got %q and the error %v", got, err)
	}
}
