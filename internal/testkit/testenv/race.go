//go:build race

package testenv

import (
	"os"
	"runtime"
	"syscall"
)

// Race says that the race detector is on.
const Race = true

// Exit is os.Exit, less the second for which the race detector watches the
// goroutines that are left. Call it once goleak has found none.
func Exit(status int) {
	if status == 0 && runtime.RaceErrors() == 0 {
		syscall.Exit(0)
	}
	os.Exit(status)
}
