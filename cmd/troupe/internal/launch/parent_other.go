//go:build unix && !linux

package launch

import (
	"os"
	"syscall"
)

func dieWithParent(*syscall.SysProcAttr) {}

func executable() (string, error) { return os.Executable() }

func (*family) lives() bool { return false }
