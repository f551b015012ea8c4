package runner

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// faultyVariable names the scenario that the test binary is to run, in a process
// of its own because it leaves that unfit.
const faultyVariable = "TROUPE_TEST_FAULTY_SCENARIO"

var hoard []any

var faulty = map[string]struct {
	run  func(*trial.Trial)
	want []string
}{
	"wrong": {func(t *trial.Trial) {
		if t.Seed == 12 {
			t.Failf("the first failure")
			t.Failf("an echo")
		}
	}, []string{"FAIL wrong: the first failure\n", "stress -run '^wrong$' -seed 12 -iterations 1", "next "}},
	"panic":     {func(*trial.Trial) { panic("oh no") }, []string{"panic: oh no", "-seed 10 -iterations 1"}},
	"goroutine": {func(*trial.Trial) { go time.Sleep(time.Hour) }, []string{"goroutines were left running", "-seed 10 -iterations 5"}},
	"heap":      {func(*trial.Trial) { hoard = append(hoard, make([]byte, 2<<20)) }, []string{"the heap held"}},
	"file": {func(*trial.Trial) {
		f, _ := os.Open(os.DevNull)
		hoard = append(hoard, f)
	}, []string{"files were open"}},
	"hang": {func(t *trial.Trial) {
		engine, _ := troupe.New()
		t.Watch(func() (_, _ string) { return trial.Describe(engine), "" })
		g, _ := engine.NewGroup(3)
		_ = collectives.Barrier(t.Context(), g.Rank(1), collectives.Key("alone"))
	}, []string{"the iteration hung", `barrier, key "alone": ranks [1] wait for ranks [0 2]`, "collectives.Barrier", "-seed 10 -iterations 1"}},
	"busy": {func(t *trial.Trial) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
		defer cancel()
		for t.Seed == 10 && ctx.Err() == nil {
			t.Uint64()
		}
	}, []string{"ok (seed 10)"}},
}

const patience = 400 * time.Millisecond

func TestMain(m *testing.M) {
	if name := os.Getenv(faultyVariable); name != "" {
		c := Config{Iterations: 5, Seed: 10, Patience: patience, Command: "stress", Progress: os.Stdout}
		Run(c, []trial.Scenario{{Name: name, Run: faulty[name].run}, {Name: "next", Run: func(*trial.Trial) {}}}).Print(os.Stdout)
		os.Exit(0)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit))
}

func TestEachKindOfFailureIsReported(t *testing.T) {
	testenv.Slow(t)
	for name, scenario := range faulty {
		t.Run(name, func(t *testing.T) {
			if name == "file" && Measure().files == 0 {
				t.Skip("this system does not list a process's files")
			}
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), faultyVariable+"="+name, "GORACE=atexit_sleep_ms=0")
			out, err := cmd.CombinedOutput()
			for _, want := range scenario.want {
				if err != nil || !strings.Contains(string(out), want) {
					t.Fatalf("it ended with %v, and did not say %q:\n%s", err, want, out)
				}
			}
		})
	}
}
