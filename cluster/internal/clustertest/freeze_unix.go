//go:build unix

package clustertest

import (
	"os"
	"syscall"
	"testing"
	"time"
)

// LongFreeze is longer than a connection may take to be made at the default heartbeat limit.
const LongFreeze = 11 * time.Second

// Freeze stops a child of this process, until thaw or the end of the test.
func Freeze(t testing.TB, child *os.Process) (thaw func()) {
	t.Helper()
	if err := child.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	if _, err := syscall.Wait4(child.Pid, nil, syscall.WUNTRACED, nil); err != nil {
		t.Fatal(err)
	}
	thaw = func() { child.Signal(syscall.SIGCONT) }
	t.Cleanup(thaw)
	return thaw
}

// Freeze is [Freeze] for p.
func (p *Process) Freeze() (thaw func()) {
	p.t.Helper()
	return Freeze(p.t, p.cmd.Process)
}
