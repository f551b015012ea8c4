package mesh

import (
	"cmp"
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"
)

func newSocket(c net.Conn) socket {
	if tcp, ok := c.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			s := &linuxSocket{conn: c, raw: raw}
			s.in.trap, s.out.trap = syscall.SYS_READV, syscall.SYS_WRITEV
			s.in.bound, s.out.bound = s.in.call, s.out.call
			return s
		}
	}
	return &portableSocket{Conn: c}
}

// yieldCore lets other processes run. With more of them than cores, the one
// that is waited for needs this one's.
func yieldCore() { _, _, _ = syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }

// A linuxSocket lets any goroutine read while another waits for bytes.
type linuxSocket struct {
	conn    net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// A transfer is a system call's arguments and results, kept to save allocating.
type transfer struct {
	trap    uintptr
	bound   func(fd uintptr)
	vectors [2]syscall.Iovec
	n       int
	errno   syscall.Errno
}

// call does not tell the scheduler, since the socket never blocks.
func (t *transfer) call(fd uintptr) {
	for t.errno = syscall.EINTR; t.errno == syscall.EINTR; {
		var n uintptr
		n, _, t.errno = syscall.RawSyscall(t.trap, fd, uintptr(unsafe.Pointer(&t.vectors)), uintptr(len(t.vectors)))
		t.n = int(n)
	}
}

func (t *transfer) run(raw syscall.RawConn, first, second []byte) (int, error) {
	for i, b := range [...][]byte{first, second} {
		t.vectors[i].Base = unsafe.SliceData(b)
		t.vectors[i].SetLen(len(b))
	}
	err := raw.Control(t.bound)
	clear(t.vectors[:])
	switch {
	case err != nil:
		return 0, err
	case t.errno == syscall.EAGAIN:
		return 0, errWouldBlock
	case t.errno != 0:
		return 0, os.NewSyscallError("read", t.errno)
	case t.n == 0:
		return 0, io.EOF
	}
	return t.n, nil
}

func (s *linuxSocket) tryRead(p []byte) (int, error) { return s.in.run(s.raw, p, nil) }

func (s *linuxSocket) tryWrite(head, body []byte) int {
	n, _ := s.out.run(s.raw, head, body)
	return n
}

func (s *linuxSocket) whenReadable(drain func() error) error {
	var failure error
	err := s.raw.Read(func(uintptr) bool {
		failure = drain()
		return failure != errWouldBlock
	})
	return cmp.Or(err, failure)
}

// mute raises the low-water mark, which reads that do not wait ignore. Lowering
// it again announces whatever has come.
func (s *linuxSocket) mute(on bool) {
	mark := 1
	if on {
		mark = windowBytes
	}
	_ = s.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, mark) })
}

func (s *linuxSocket) interrupt() { _ = s.conn.SetReadDeadline(time.Unix(1, 0)) }
