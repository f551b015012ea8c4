//go:build unix

package clustertest

import (
	"syscall"
	"time"
)

// LongFreeze is longer than a connection may take to be made at the default heartbeat limit.
const LongFreeze = 11 * time.Second

// Freeze stops the child, until thaw or the end of the test.
func (p *Process) Freeze() (thaw func()) {
	p.t.Helper()
	var status syscall.WaitStatus
	p.cmd.Process.Signal(syscall.SIGSTOP)
	if _, err := syscall.Wait4(p.cmd.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil {
		p.t.Fatal(err)
	}
	thaw = func() { p.cmd.Process.Signal(syscall.SIGCONT) }
	p.t.Cleanup(thaw)
	return thaw
}
