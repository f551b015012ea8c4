//go:build race

package scheduler_test

// longRun is how many ops the test of memory issues. The race detector is slow.
const longRun = 200_000
