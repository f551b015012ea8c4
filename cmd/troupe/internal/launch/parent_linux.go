package launch

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// dieWithParent covers the launcher and its guards being killed together.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// executable works even after the file has been rebuilt or removed.
func executable() (string, error) { return "/proc/self/exe", nil }

// lives reports whether any but the guard is left. A zombie does not count, since
// in a container there may be nobody to reap it.
func (f *family) lives() bool {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == f.guard.Process.Pid {
			continue
		}
		if group, _ := syscall.Getpgid(pid); group == f.guard.Process.Pid {
			stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
			if err == nil && !bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z")) {
				return true
			}
		}
	}
	return false
}
