//go:build !unix

package ranktest

import (
	"testing"
	"time"
)

func cpuTime(t *testing.T) time.Duration {
	t.Skip("this test reads the process's CPU time with getrusage")
	return 0
}
