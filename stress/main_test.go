package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/stress/internal/scenarios"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

func TestMain(m *testing.M) {
	if os.Getenv(asBinary) != "" {
		main()
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

// asBinary makes the test binary run main. A run needs a process of its own,
// since its leak check would find the test's goroutines.
const asBinary = "TROUPE_TEST_AS_STRESS"

func stress(t *testing.T, args string) (stdout, stderr string, code int) {
	t.Helper()
	cmd, out, errOut := command(t, args)
	_ = cmd.Run() // the exit code tells
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func command(t *testing.T, args string) (cmd *exec.Cmd, stdout, stderr *strings.Builder) {
	cmd, stdout, stderr = exec.CommandContext(t.Context(), os.Args[0], strings.Fields(args)...), new(strings.Builder), new(strings.Builder)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asBinary+"=1", testenv.ChildRace), stdout, stderr
	return cmd, stdout, stderr
}

func succeed(t *testing.T, args string) string {
	t.Helper()
	stdout, stderr, code := stress(t, args)
	if code != 0 {
		t.Fatalf("stress %s exited with %d:\n%s%s", args, code, stderr, stdout)
	}
	return stdout
}

func TestEveryScenarioHolds(t *testing.T) {
	testenv.Slow(t)
	// The jobs choose their own ranks, so once is enough for them.
	patterns := map[string]string{"1": "^[^j]", "3": "."}
	if testenv.Quick() { // it leaves out those that repeat most or move most data, which CI runs without -race
		var light []string
		heavy := regexp.MustCompile("bulk|slow|colli")
		for _, s := range scenarios.All() {
			if !heavy.MatchString(s.Name) {
				light = append(light, s.Name)
			}
		}
		patterns = map[string]string{"3": "^(" + strings.Join(light, "|") + ")$"}
	}
	for replicas, pattern := range patterns {
		names := regexp.MustCompile(pattern)
		chosen := slices.DeleteFunc(scenarios.All(), func(s trial.Scenario) bool { return !names.MatchString(s.Name) })
		var report struct {
			Passed    bool
			Scenarios []struct{ Iterations, Failures int }
		}
		out := succeed(t, "-json -iterations 1 -replicas "+replicas+" -run "+pattern)
		if err := json.Unmarshal([]byte(out), &report); err != nil || !report.Passed || len(report.Scenarios) != len(chosen) {
			t.Fatalf("got the error %v from the report %s", err, out)
		}
		for _, row := range report.Scenarios {
			if row.Iterations != 1 || row.Failures != 0 {
				t.Errorf("the report is %s", out)
			}
		}
	}
}

func TestKilledProcessesAreReplaced(t *testing.T) {
	testenv.Slow(t)
	out := succeed(t, "-procs 2 -run kill -iterations 1")
	if !regexp.MustCompile(`procs-kill +1 +[1-9]\d* +0`).MatchString(out) {
		t.Errorf("the table is\n%s", out)
	}
	if runtime.GOOS == "linux" && !regexp.MustCompile(`procs-shm-kill: \d+ rounds, [1-9]\d* of them in shared memory; [34] kills`).MatchString(out) {
		t.Errorf("the figures are\n%s", out)
	}
}

func TestTheTraceDependsOnlyOnTheSeed(t *testing.T) {
	testenv.Slow(t)
	trace := func(args string) string {
		return regexp.MustCompile(`(?m)^trace [0-9a-f]{16}$`).FindString(succeed(t, "-sim -run table|rounds|cluster "+args))
	}
	iterations := testenv.Size("-iterations 20", "-iterations 4")
	first := trace(iterations + " -seed 7")
	if again, other := trace(iterations+" -seed 7"), trace(iterations+" -seed 8"); first == "" || again != first || other == first {
		t.Errorf("seed 7 gave %q and %q, and seed 8 gave %q", first, again, other)
	}
	if short, long := trace("-duration 1ms -seed 7"), trace("-duration 200ms -seed 7"); short != long {
		t.Errorf("seed 7 gave %q and, for longer, %q", short, long)
	}
}

func TestAnInterruptEndsWithTheTableSoFar(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send one process an interrupt")
	}
	cmd, stdout, _ := command(t, "-duration 1h")
	cmd.Stderr = nil
	progress, err := cmd.StderrPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "seed") {
			_ = cmd.Process.Signal(os.Interrupt) // otherwise the exit code tells
		}
	}
	_ = cmd.Wait()
	if out := stdout.String(); cmd.ProcessState.ExitCode() != exitInterrupted || !strings.Contains(out, "replica-loop ") || !strings.Contains(out, "interrupted") {
		t.Errorf("it ended with %v, having printed\n%s", cmd.ProcessState, out)
	}
}

func TestListingRunsNothing(t *testing.T) {
	for args, want := range map[string]string{"-list": "cancel-storm", "-list -sim": "sim-cluster", "-list -procs 3": "procs-cut", "plant -list": "lost-wake-up"} {
		var out strings.Builder
		if code := run(strings.Fields(args), &out, &out); code != 0 || !strings.Contains(out.String(), want) || strings.Contains(out.String(), "iterations") {
			t.Errorf("stress %s exited with %d, having printed\n%s", args, code, &out)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-run (": "-run", "-run nothing": `no scenario matches "nothing"`, "-duration -1s": "-duration", "-iterations 0": "-iterations",
		"-replicas 0": "-replicas", "-procs 1": "-procs", "-procs 2 -sim": "neither", "-hang 0": "-hang", "-seed x": "-seed",
		"-what": "-what", "what": `unknown command "what"`, "plant -run nothing": "no bug matches", "bench -what": "-what",
	} {
		var out strings.Builder
		if code := run(strings.Fields(args), &out, &out); code != exitUsage || !strings.Contains(out.String(), want) {
			t.Errorf("stress %s exited with %d and said %q, want %d and %q", args, code, &out, exitUsage, want)
		}
	}
}
