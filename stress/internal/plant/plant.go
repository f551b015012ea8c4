// Package plant shows that the stress binary finds bugs. It builds the binary
// with one planted in the engine, by go build -overlay, and runs it. The source
// is never changed.
package plant

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	module = "github.com/troupe-engine/troupe"
	// limit is how soon a bug must be caught. The scenarios share runFor, which
	// leaves the last of them time to report a hang.
	limit  = 30 * time.Second
	runFor = 20 * time.Second
)

// Main runs the command, and returns its exit code: 1 if a bug was not caught
// or could not be planted, and 2 for bad arguments.
func Main(args []string, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("stress plant", flag.ContinueOnError)
	flags.SetOutput(stderr)
	list := flags.Bool("list", false, "list the bugs, and plant none")
	pattern := flags.String("run", "", "plant only the bugs that match this `regexp`")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	chosen, err := choose(*pattern)
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err != nil {
		fmt.Fprintln(stderr, "stress plant:", err)
		return 2
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	code := 0
	for _, b := range chosen {
		outcome := b.about
		if !*list {
			if outcome, err = b.hunt(ctx); err != nil {
				outcome, code = "FAIL: "+err.Error(), 1
			}
		}
		if ctx.Err() != nil {
			return 130
		}
		fmt.Fprintf(stdout, "%-20s %s\n", b.name, outcome)
	}
	return code
}

func choose(pattern string) ([]bug, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Clone(bugs), func(b bug) bool { return !re.MatchString(b.name) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no bug matches %q; see -list", pattern)
	}
	return chosen, nil
}

func moduleRoot(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("planting needs the go command, and a checkout of Troupe as the current directory: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// planted returns the bug's file with the bug in it.
func (b bug) planted(root string) ([]byte, error) {
	source, err := os.ReadFile(filepath.Join(root, b.file))
	if err != nil {
		return nil, err
	}
	source = bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n"))
	if n := bytes.Count(source, []byte(b.find)); n != 1 {
		return nil, fmt.Errorf("%s has changed: it has %q %d times, and the bug %q needs it once; update stress/internal/plant/bugs.go", b.file, b.find, n, b.name)
	}
	return bytes.Replace(source, []byte(b.find), []byte(b.replace), 1), nil
}

// build returns the path of a stress binary in dir that has the bug.
func (b bug) build(ctx context.Context, dir string) (string, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return "", err
	}
	source, err := b.planted(root)
	if err != nil {
		return "", err
	}
	file, overlay, binary := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "stress.exe")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{filepath.Join(root, b.file): file}})
	if err := errors.Join(err, os.WriteFile(file, source, 0o600), os.WriteFile(overlay, replacements, 0o600)); err != nil {
		return "", err
	}
	if out, err := exec.CommandContext(ctx, "go", "build", "-overlay", overlay, "-o", binary, module+"/stress").CombinedOutput(); err != nil {
		return "", fmt.Errorf("it does not build: %w\n%s", err, out)
	}
	return binary, nil
}

// hunt says how the bug was caught. The run is not told where to look.
func (b bug) hunt(ctx context.Context) (string, error) {
	dir, err := os.MkdirTemp("", "troupe-plant")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	binary, err := b.build(ctx, dir)
	if err != nil {
		return "", err
	}

	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	out, err := exec.CommandContext(ctx, binary, append(strings.Fields(b.mode), "-failfast", "-duration", runFor.String())...).CombinedOutput()
	found := failure.FindSubmatch(out)
	if err == nil || ctx.Err() != nil || found == nil {
		return "", fmt.Errorf("not caught within %v:\n%s", limit, out)
	}
	return fmt.Sprintf("caught in %4.1f s by %s: %.110s", time.Since(began).Seconds(), cmp.Or(string(found[1]), "a crash"), found[2]), nil
}

// failure matches a scenario's report, or a crash on one of the engine's own goroutines.
var failure = regexp.MustCompile(`(?m)^(?:FAIL ([\w-]+)|panic|fatal error): (.*)$`)
