//go:build race

package ranktest

// Race says that the race detector is on.
const Race = true
