package plant

import (
	"go/parser"
	"go/token"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

const root = "../../.."

func TestEveryBugStillFitsItsFile(t *testing.T) {
	for _, b := range bugs {
		source, err := b.planted(root)
		if err == nil {
			_, err = parser.ParseFile(token.NewFileSet(), b.file, source, 0)
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func TestABugWhoseSourceHasMovedOnSaysSo(t *testing.T) {
	for _, find := range []string{"no such text", "return"} {
		_, err := bug{name: "stale", file: "engine.go", find: find}.planted(root)
		if err == nil || !strings.Contains(err.Error(), "engine.go has changed") {
			t.Errorf("finding %q gave the error %v", find, err)
		}
	}
}

func TestACrashCountsAsCaught(t *testing.T) {
	for output, want := range map[string]bool{
		"loops: one call\nFAIL loops: the iteration hung\n":        true,
		"loops: one call\npanic: runtime error: nil pointer\n":     true,
		"loops: one call\nfatal error: concurrent map writes\n":    true,
		"panics: kernels, devices and reducers panic\nok (seed 1)": false,
	} {
		if failure.MatchString(output) != want {
			t.Errorf("%q counts as caught: %v", output, !want)
		}
	}
}
