//go:build race

package testenv

import (
	"os"
	"syscall"
	"testing"
)

// The race detector reads its options only as a process starts, so a test that was
// given none starts again with keepShadow. If that fails, it is only slower.
func init() {
	if _, given := os.LookupEnv("GORACE"); given || !testing.Testing() {
		return
	}
	if self, err := os.Executable(); err == nil {
		_ = syscall.Exec(self, os.Args, append(os.Environ(), "GORACE="+keepShadow))
	}
}
