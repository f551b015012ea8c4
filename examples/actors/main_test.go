package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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

func expectTraining(t *testing.T, out string, err error, learners int) {
	t.Helper()
	for _, want := range []string{
		fmt.Sprintln(learners, "learners"), "step 100 failed", "a bug in the learner",
		fmt.Sprintf("learner %d was restarted", learners-1), "y = 3.000 x + 2.000",
	} {
		if err != nil || strings.Count(out, want) != 1 {
			t.Fatalf("got the error %v, want %q once in:\n%s", err, want, out)
		}
	}
}

func TestAlone(t *testing.T) {
	testenv.Slow(t)
	var out strings.Builder
	err := run(t.Context(), 200, &out)
	expectTraining(t, out.String(), err, 4)
}

func TestUnderTroupeRun(t *testing.T) {
	testenv.NotQuick(t)
	if _, err := exec.LookPath("go"); err != nil {
		testenv.Missing(t, "the go command")
	}
	troupe := filepath.Join(t.TempDir(), "troupe.exe")
	if out, err := exec.Command("go", "build", testenv.RaceFlag, "-ldflags=-s", "-o", troupe, "../../cmd/troupe").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, troupe, "run", "-n", "3", "--", os.Args[0])
	cmd.Env = append(os.Environ(), asExample+"=1", testenv.ChildRace)
	out, err := cmd.CombinedOutput()
	expectTraining(t, string(out), err, 3)
}
