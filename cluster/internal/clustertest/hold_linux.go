package clustertest

import (
	"syscall"
	"time"
	"unsafe"
)

// holdCore sleeps without telling Go's scheduler, which thus runs no other goroutine
// in its place. So a starved child leaves the machine's CPUs to the other tests.
func holdCore() {
	nap := syscall.NsecToTimespec(int64(time.Millisecond))
	syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&nap)), 0, 0)
}
