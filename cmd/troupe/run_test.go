//go:build unix

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// With asTroupe set, the test binary is the troupe command.
const asTroupe = "TROUPE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asTroupe) != "" {
		main()
	}
	testenv.Overlap(6)
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

// A session is one troupe command. Its processes inherit the writing end of a
// pipe, so the end of that pipe shows that every one of them is gone.
type session struct {
	*testing.T
	cmd    *exec.Cmd
	stdout *bufio.Reader
	pipe   *os.File // under stdout
	stderr bytes.Buffer
	alive  *os.File
}

// troupe takes arguments of the form NAME=value at the start for variables, as a shell does.
func troupe(t *testing.T, args ...string) *session {
	t.Helper()
	var variables []string
	for len(args) > 0 && strings.Contains(args[0], "=") {
		variables, args = append(variables, args[0]), args[1:]
	}
	s := &session{T: t, cmd: exec.CommandContext(t.Context(), os.Args[0], args...)}
	alive, held, err := os.Pipe()
	s.ok(err)
	defer held.Close()
	stdout, written, err := os.Pipe()
	s.ok(err)
	defer written.Close()
	t.Cleanup(func() { alive.Close(); stdout.Close() })
	s.ok(stdout.SetReadDeadline(time.Now().Add(time.Minute)))
	s.ok(alive.SetReadDeadline(time.Now().Add(time.Minute)))
	s.alive, s.pipe, s.stdout = alive, stdout, bufio.NewReader(stdout)

	dir := t.TempDir()
	s.ok(syscall.Mkfifo(filepath.Join(dir, "gate"), 0o600))
	s.cmd.Env = append(os.Environ(), asTroupe+"=1", testenv.ChildRace, "GATE="+filepath.Join(dir, "gate"), "TROUPE_SECRET=inherited")
	s.cmd.Env = append(s.cmd.Env, variables...)
	s.cmd.Stdout, s.cmd.Stderr, s.cmd.ExtraFiles = written, &s.stderr, []*os.File{held}
	s.ok(s.cmd.Start())
	return s
}

// script runs a shell script under troupe run. Two ranks meet at the FIFO $GATE.
func script(t *testing.T, flags, text string, variables ...string) *session {
	t.Helper()
	return troupe(t, slices.Concat(variables, []string{"run"}, strings.Fields(flags), []string{"--", "sh", "-c", text})...)
}

func (s *session) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// lines waits for n lines of output, and sorts them.
func (s *session) lines(n int) []string {
	s.Helper()
	lines := make([]string, n)
	for i := range lines {
		line, err := s.stdout.ReadString('\n')
		s.ok(err)
		lines[i] = strings.TrimSuffix(line, "\n")
	}
	slices.Sort(lines)
	return lines
}

func (s *session) prints(want ...string) {
	s.Helper()
	if got := s.lines(len(want)); !slices.Equal(got, want) {
		s.Fatalf("got the lines %q, want %q", got, want)
	}
}

// exits checks the status and standard error, that nothing more was printed,
// and that no process is left.
func (s *session) exits(status int, notes ...string) {
	s.Helper()
	rest, err := io.ReadAll(s.stdout)
	if !errors.Is(err, os.ErrClosed) {
		s.ok(err)
	}
	_ = s.cmd.Wait() // the status says it all
	if got := s.cmd.ProcessState.ExitCode(); got != status || len(rest) > 0 {
		s.Errorf("got the status %d after %q and %q, want %d", got, rest, &s.stderr, status)
	}
	for _, note := range notes {
		if !strings.Contains(s.stderr.String(), note) {
			s.Errorf("%q does not say %q", &s.stderr, note)
		}
	}
	if _, err := s.alive.Read(make([]byte, 1)); err != io.EOF {
		s.Errorf("a process was left running: %v", err)
	}
}

func TestWithASecretFileNoSecretIsMadeUp(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "run", "--", "sh", "-c", "echo $TROUPE_SECRET/$TROUPE_SECRET_FILE")
	cmd.Env = append(os.Environ(), asTroupe+"=1", testenv.ChildRace, "TROUPE_SECRET=", "TROUPE_SECRET_FILE=secrets")
	if out, err := cmd.Output(); err != nil || string(out) != "[0] /secrets\n" {
		t.Errorf("got %q and the error %v", out, err)
	}
}

func TestEachProcessGetsItsRankAndEachJobAFreshSecret(t *testing.T) {
	t.Parallel()
	secrets := map[string]bool{}
	for range 2 {
		s := script(t, "-n 3", `echo $TROUPE_RANK/$TROUPE_SIZE $TROUPE_ADDR $TROUPE_SECRET`)
		lines := s.lines(3)
		first := strings.Fields(lines[0])
		addr, secret := first[2], first[3]
		for rank, line := range lines {
			if want := fmt.Sprintf("[%d] %d/3 %s %s", rank, rank, addr, secret); line != want {
				t.Errorf("got %q, want %q", line, want)
			}
		}
		if !strings.HasPrefix(addr, "127.0.0.1:") || len(secret) < 26 || secrets[secret] {
			t.Errorf("got the address %q and the secret %q, after %v", addr, secret, secrets)
		}
		secrets[secret] = true
		s.exits(0)
	}
}

func TestArgumentsArriveAsTheyAreWithNothingAdded(t *testing.T) {
	t.Parallel()
	s := troupe(t, "run", "sh", "-c", `printf '<%s>' "$@"`, "sh", "-n", "a b", "", "$HOME")
	s.prints("[0] <-n><a b><><$HOME>")
	s.exits(0)
}

func TestPipedInputGoesToProcessZero(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "run", "-n", "3", "cat")
	cmd.Env, cmd.Stdin = append(os.Environ(), asTroupe+"=1", testenv.ChildRace), strings.NewReader("data\n")
	if out, err := cmd.Output(); err != nil || string(out) != "[0] data\n" {
		t.Errorf("got %q and the error %v", out, err)
	}
}

func TestLinesStayWholeAndOnTheirOwnStream(t *testing.T) {
	t.Parallel()
	const count = 300
	s := script(t, "-n 2", fmt.Sprintf(`for i in $(seq %d); do echo ab$TROUPE_RANK; done | cat; printf unended >&2`, count))
	s.prints(slices.Concat(slices.Repeat([]string{"[0] ab0"}, count), slices.Repeat([]string{"[1] ab1"}, count))...)
	s.exits(0, "[0] unended\n", "[1] unended\n")
}

func TestAVeryLongLineIsBrokenAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := script(t, "", `head -c 100000 /dev/zero | tr '\0' x`)
	s.prints("[0] "+strings.Repeat("x", 100000-64<<10), "[0] "+strings.Repeat("x", 64<<10))
	s.exits(0)
}

func TestTheFirstFailureStopsTheOthersAndGivesTheStatus(t *testing.T) {
	t.Parallel()
	s := script(t, "-n 2", `
		if [ $TROUPE_RANK = 1 ]; then read x <$GATE; exit 7; fi
		trap 'echo stopping; exit 3' TERM; echo >$GATE; while :; do sleep 1 & wait; done`)
	s.prints("[0] stopping")
	s.exits(7, "troupe: rank 1 failed (exit status 7)\n")
}

func TestAProcessThatIgnoresTheStopIsKilled(t *testing.T) {
	t.Parallel()
	s := script(t, "-n 2 -grace 10ms", `
		if [ $TROUPE_RANK = 1 ]; then read x <$GATE; kill -9 $$; fi
		trap '' TERM; echo >$GATE; sleep 600`)
	s.exits(137, "rank 1 failed (signal: killed)", "killing what has not stopped after 10ms")
}

func TestKeepGoingLeavesTheOthersRunning(t *testing.T) {
	t.Parallel()
	// Rank 0 goes on when the child of rank 1 is gone, which troupe sees to.
	s := script(t, "-n 2 -keep-going -grace 0", `
		if [ $TROUPE_RANK = 1 ]; then exec 4>$GATE; sleep 600 & exit 5; fi
		cat $GATE; sleep 0.2; echo survived; exit 6`)
	s.prints("[0] survived")
	s.exits(5, "rank 1 failed (exit status 5)", "rank 0 failed (exit status 6)")
}

func TestAReplacedFailureDoesNotCount(t *testing.T) {
	t.Parallel()
	s := script(t, "-n 2 -restarts 2", `
		case $TROUPE_RANK.$TROUPE_RESTARTS in
		0.0) read secret <$GATE; [ $secret = $TROUPE_SECRET ] && echo same secret;;
		1.2) echo $TROUPE_SECRET >$GATE;;
		*) echo life $TROUPE_RESTARTS; kill -9 $$;;
		esac`)
	s.prints("[0] same secret", "[1] life 0", "[1] life 1")
	s.exits(0, "rank 1 failed (signal: killed): restart 1 of 2", "restart 2 of 2")
}

func TestRestartsAreBounded(t *testing.T) {
	t.Parallel()
	s := script(t, "-restarts 2", `echo $TROUPE_RESTARTS; exit $((10+TROUPE_RESTARTS))`)
	s.prints("[0] 0", "[0] 1", "[0] 2")
	s.exits(12, "restart 1 of 2, in 100ms", "restart 2 of 2, in 200ms")
}

func TestWithAlwaysAProcessThatDrainsIsReplacedAndSpendsNoRestart(t *testing.T) {
	t.Parallel()
	s := script(t, "-always -restarts 1", `
		trap 'exit 0' TERM; echo $$ $TROUPE_RESTARTS; while :; do sleep 1 & wait; done`)
	for life, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGTERM, syscall.SIGKILL, syscall.SIGKILL} {
		var pid, restarts int
		_, err := fmt.Sscanf(s.lines(1)[0], "[0] %d %d", &pid, &restarts)
		if s.ok(err); restarts != life {
			t.Fatalf("life %d is told that %d came before it", life, restarts)
		}
		s.ok(syscall.Kill(pid, sig))
	}
	s.exits(137, "rank 0 has the process id", "rank 0 has ended: restart in", "restart 1 of 1")
}

func TestSignalsAreForwarded(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, sig := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "QUIT": syscall.SIGQUIT} {
		s := script(t, "-n 2 -restarts 1", `
			trap 'echo USR1' USR1; trap 'echo `+name+`; exit 4' `+name+`
			echo up; while :; do sleep 1 & wait; done`)
		s.prints("[0] up", "[1] up")
		s.ok(s.cmd.Process.Signal(syscall.SIGUSR1))
		s.prints("[0] USR1", "[1] USR1")
		s.ok(s.cmd.Process.Signal(sig))
		s.prints("[0] "+name, "[1] "+name)
		s.exits(4)
	}
}

func TestASecondInterruptKills(t *testing.T) {
	t.Parallel()
	s := script(t, "-grace 1h", `trap 'echo no' INT; echo up; while :; do sleep 1 & wait; done`)
	s.prints("[0] up")
	s.ok(s.cmd.Process.Signal(os.Interrupt))
	s.prints("[0] no")
	time.Sleep(time.Second / 2) // the time between two presses is part of the input
	s.ok(s.cmd.Process.Signal(os.Interrupt))
	s.exits(137)
}

func TestKillingTroupeLeavesNoChildOrGrandchild(t *testing.T) {
	t.Parallel()
	s := script(t, "-n 2 -grace 1h", `trap '' TERM HUP; sleep 600 & trap 'echo no' TERM; echo up; while :; do sleep 1 & wait $!; done`)
	s.prints("[0] up", "[1] up")
	s.ok(s.cmd.Process.Signal(syscall.SIGTERM)) // which the guards must outlive
	s.prints("[0] no", "[1] no")
	s.ok(s.cmd.Process.Kill())
	s.exits(-1)
}

func TestAChildThatLeftItsGroupCannotHoldTroupeUp(t *testing.T) {
	t.Parallel()
	s := troupe(t, "run", "bash", "-c", `set -m; sleep 600 2>&- 3>&- & echo $!`)
	pid, err := strconv.Atoi(strings.TrimPrefix(s.lines(1)[0], "[0] "))
	s.ok(err)
	defer syscall.Kill(pid, syscall.SIGKILL)
	s.exits(0)
}

func TestMistakesAreNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, c := range []struct {
		args   string
		status int
		note   string
	}{
		{"", 2, "Usage: troupe COMMAND"},
		{"walk", 2, `there is no command "walk"`},
		{"guard", 2, "only troupe run starts a guard"},
		{"run -h", 0, "-keep-going"},
		{"run -n 2", 2, "name a program"},
		{"run -n 0 true", 2, "-n is 0"},
		{"run -n 1025 true", 2, "from 1 to 1024"},
		{"run -n two true", 2, `invalid value "two"`},
		{"run -first -1 true", 2, "0 or more"},
		{"run -n 2 -first 3 -size 4 true", 2, "the last rank would be 4"},
		{"TROUPE_ADDR=head run true", 2, "TROUPE_ADDR is not host:port"},
		{"JOB_COMPLETION_INDEX=1 run true", 2, "TROUPE_SIZE is not set"},
		{"run -restarts -1 true", 2, "-restarts is -1"},
		{"run -grace -1s true", 2, "-grace is -1s"},
		{"run -n 2 no-such-program", 127, `cannot start rank 0: exec: "no-such-program"`},
		{"run ./no-such-file", 127, "no such file"},
		{"run ./run.go", 126, "permission denied"},
	} {
		troupe(t, strings.Fields(c.args)...).exits(c.status, c.note)
	}
}
