package clustertest

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// SecretFile returns the path of a new file that holds secrets.
func SecretFile(t testing.TB, secrets ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secrets")
	WriteSecrets(t, path, secrets...)
	return path
}

// WriteSecrets replaces a secret file in one step.
func WriteSecrets(t testing.TB, path string, secrets ...string) {
	t.Helper()
	next := path + ".next"
	if err := errors.Join(os.WriteFile(next, []byte(strings.Join(secrets, "\n")+"\n"), 0o600), os.Rename(next, path)); err != nil {
		t.Fatal(err)
	}
}
