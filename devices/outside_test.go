package devices_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestAnotherModuleCanAddAnOpAndADevice(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		testenv.Missing(t, "the go command")
	}
	dir := t.TempDir()
	root, err := filepath.Abs("..")
	if err = errors.Join(err, os.CopyFS(dir, os.DirFS("testdata/outside"))); err != nil {
		t.Fatal(err)
	}
	var out []byte
	for _, args := range [][]string{{"mod", "init", "example.com/outside"}, {"work", "init", ".", root}, {"run", testenv.RaceFlag, "."}} {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Stderr = dir, &stderr
		cmd.Env = append(cmd.Environ(), "GOPROXY=off", "GOFLAGS=", "GOWORK=", "GORACE=atexit_sleep_ms=0")
		if out, err = cmd.Output(); err != nil {
			t.Fatalf("go %q: %v\n%s", args, err, &stderr)
		}
	}
	if string(out) != "float32 -30\n10\nclosed\n" {
		t.Errorf("it printed %q", out)
	}
}
