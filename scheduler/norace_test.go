//go:build !race

package scheduler_test

const longRun = 10_000_000
