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
	testenv.NotQuick(t)
	if _, err := exec.LookPath("go"); err != nil {
		testenv.Missing(t, "the go command")
	}
	dir := t.TempDir()
	root, err := filepath.Abs("..")
	if err = errors.Join(err, os.CopyFS(dir, os.DirFS("testdata/outside"))); err != nil {
		t.Fatal(err)
	}
	// With Troupe's own requirements, the go command needs no module that building
	// this test did not fetch. A workspace would load the whole module graph.
	for _, name := range []string{"go.mod", "go.sum"} {
		data, err := os.ReadFile(filepath.Join(root, name))
		if err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	const troupe = "github.com/troupe-engine/troupe"
	var out []byte
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.com/outside", "-require=" + troupe + "@v0.0.0", "-replace=" + troupe + "=" + root},
		{"run", testenv.RaceFlag, "."},
	} {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Stderr = dir, &stderr
		cmd.Env = append(cmd.Environ(), "GOPROXY=off", "GOFLAGS=", "GOWORK=", testenv.ChildRace)
		if out, err = cmd.Output(); err != nil {
			t.Fatalf("go %q: %v\n%s", args, err, &stderr)
		}
	}
	if string(out) != "float32 -30\n10\nclosed\n" {
		t.Errorf("it printed %q", out)
	}
}
