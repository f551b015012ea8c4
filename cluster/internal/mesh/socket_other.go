//go:build !linux

package mesh

import (
	"net"
	"runtime"
)

func newSocket(c net.Conn) socket { return &portableSocket{Conn: c} }

func yieldCore() { runtime.Gosched() }
