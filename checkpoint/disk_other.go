//go:build !(linux || darwin || freebsd || netbsd || openbsd || dragonfly)

package checkpoint

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

// The numbers are Windows's ERROR_HANDLE_DISK_FULL and ERROR_DISK_FULL.
var noRoom = []error{syscall.ENOSPC, syscall.Errno(39), syscall.Errno(112)}

// lock relies on Windows not removing an open file. The minute covers the time
// between closing a draft and renaming it.
func lock(name string, _ bool) (unlock func(), ok bool) {
	info, err := os.Stat(name)
	return func() {}, runtime.GOOS == "windows" && err == nil && time.Since(info.ModTime()) > time.Minute
}

// syncDirectory has no counterpart on Windows.
func syncDirectory(string) error { return nil }
