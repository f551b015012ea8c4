package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func init() {
	roles["die while saving"] = dieWhileSaving
	roles["fill the disk"] = fillTheDisk
}

func die() {
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {}
}

// dieWhileSaving saves step 2 over a file, and then into a series that keeps
// one step. It is killed at the event that args numbers.
func dieWhileSaving(args []string) error {
	ctx, events := context.Background(), must(strconv.Atoi(args[1]))
	dir := watch(func(event string) {
		if events--; events < 0 {
			fmt.Print(event)
			die()
		}
	}) + args[0]
	if err := checkpoint.Save(ctx, dir+"/file", pair(2, 40)); err != nil {
		return err
	}
	return must(checkpoint.OpenSeries(ctx, dir, 1)).Save(ctx, pair(2, 40))
}

func TestAProcessKilledAtEachWriteLeavesTheOldOrTheNew(t *testing.T) {
	testenv.Slow(t)
	seen := map[string]int{}
	for at, killed := 0, true; killed; at++ {
		dir := t.TempDir()
		file, series := filepath.Join(dir, "file"), seriesOf(t, dir, 1)
		is(t, errors.Join(checkpoint.Save(t.Context(), file, pair(1, 40)), series.Save(t.Context(), pair(1, 40))), nil)

		cmd := command(t, "die while saving", dir, strconv.Itoa(at))
		event, err := cmd.CombinedOutput()
		if killed = cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL; err != nil && !killed {
			t.Fatalf("%v: %s", err, event)
		}
		fromFile, fromSeries := must(checkpoint.Load(t.Context(), file)), must(series.Latest(t.Context()))
		same(t, fromFile, pair(fromFile.Step, 40))
		same(t, fromSeries, pair(fromSeries.Step, 40))
		seen[fmt.Sprintf("%s %d %d", event, fromFile.Step, fromSeries.Step)]++

		seriesOf(t, dir, 1, 3)
		if left := filesIn(dir); len(left) != 2 {
			t.Errorf("after event %d and another save, the directory holds %q", at, left)
		}
	}
	if got, want := fmt.Sprint(seen), "map[ 2 2:1 delete 2 2:1 list 2 2:1 open 2 1:1 open 2 2:1 write 1 1:10 write 2 1:10]"; got != want {
		t.Errorf("the events, with the steps that they left, were %s, want %s", got, want)
	}
}

// fillTheDisk has a mount namespace of its own, in which it makes a small disk.
func fillTheDisk(args []string) error {
	if err := syscall.Mount("none", args[0], "tmpfs", 0, "size=1m"); err != nil {
		return err
	}
	fmt.Print("mounted")
	ctx := context.Background()
	series := must(checkpoint.OpenSeries(ctx, args[0], 1))
	if err := series.Save(ctx, pair(1, 80_000)); err != nil {
		return err
	}
	for _, step := range []int{1, 2} {
		if err := series.Save(ctx, pair(step, 80_001)); !errors.Is(err, errs.ResourceExhausted) || !errors.Is(err, syscall.ENOSPC) {
			return fmt.Errorf("saving step %d gave the error %v", step, err)
		}
	}
	if c, err := series.Latest(ctx); !equal(c, pair(1, 80_000)) || len(filesIn(args[0])) != 1 {
		return fmt.Errorf("got %v and the error %v among %q", c, err, filesIn(args[0]))
	}
	return series.Save(ctx, pair(2, 1000))
}

func TestAFullDiskLeavesThePreviousCheckpoint(t *testing.T) {
	cmd := command(t, "fill the disk", t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if !strings.HasPrefix(string(out), "mounted") {
		testenv.Missing(t, fmt.Sprintf("a kernel that allows user namespaces (%v: %s)", err, out))
	}
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestASaveKeepsThePermissionsOfTheFileThatItReplaces(t *testing.T) {
	file := tempFile(t)
	is(t, errors.Join(os.WriteFile(file, nil, 0o600), os.Chmod(file, 0o660), checkpoint.Save(t.Context(), file, pair(1, 1))), nil)
	if mode := must(os.Stat(file)).Mode(); mode != 0o660 {
		t.Errorf("got %v", mode)
	}
}

func TestAPipeIsNeitherReplacedNorWaitedFor(t *testing.T) {
	pipe := tempFile(t)
	is(t, syscall.Mkfifo(pipe, 0o600), nil)
	is(t, checkpoint.Save(t.Context(), pipe, pair(1, 1)), errs.InvalidArgument, "not a regular file")
	is(t, failure(checkpoint.Load(t.Context(), pipe)), errs.InvalidArgument, "not a regular file")
}
