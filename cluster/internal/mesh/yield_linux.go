package mesh

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// yieldCore lets other processes run. With more of them than cores, the one
// that is waited for needs this one's.
func yieldCore() { _, _, _ = syscall.RawSyscall6(unix.SYS_SCHED_YIELD, 0, 0, 0, 0, 0, 0) }
