//go:build unix

package secure

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
)

func TestAFIFOOrADeviceIsRefusedWithoutWaiting(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	must(0, syscall.Mkfifo(fifo, 0o600))
	refusedAtTheStart(t, Settings{SecretFile: fifo}, "not a regular file")
	refusedAtTheStart(t, Settings{SecretFile: os.DevNull}, "not a regular file")
}

// The kubelet writes a new folder, and swaps the link "..data" to it.
func TestAKubernetesVolumeIsFollowed(t *testing.T) {
	dir := t.TempDir()
	publish := func(content string) {
		version := must(os.MkdirTemp(dir, ".."))
		must(0, os.WriteFile(filepath.Join(version, "secrets"), []byte(content), 0o600))
		must(0, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
		must(0, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	publish(secret)
	must(0, os.Symlink("..data/secrets", filepath.Join(dir, "secrets")))
	c := must(NewCredentials(Settings{SecretFile: filepath.Join(dir, "secrets"), Logger: slog.New(slog.DiscardHandler)}))
	if publish(secret + "\n" + otherSecret); !slices.Equal(c.Keys(), keysOf(secret, otherSecret)) {
		t.Error("the new version is not in force")
	}
}
