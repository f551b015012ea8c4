package launch

import "syscall"

// dieWithParent covers the launcher and its guards being killed together.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// executable works even after the file has been rebuilt or removed.
func executable() (string, error) { return "/proc/self/exe", nil }
