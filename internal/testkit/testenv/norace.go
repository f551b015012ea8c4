//go:build !race

package testenv

import "os"

// Race says that the race detector is on.
const Race = false

// Exit is os.Exit.
func Exit(status int) { os.Exit(status) }
