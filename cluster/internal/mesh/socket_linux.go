package mesh

import (
	"cmp"
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func newSocket(c net.Conn) socket {
	if tcp, ok := c.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			s := &linuxSocket{conn: c, raw: raw}
			s.in.call, s.out.call = s.in.receive, s.out.send
			return s
		}
	}
	return &portableSocket{Conn: c}
}

// yieldCore lets other processes run. With more of them than cores, the one
// that is waited for needs this one's.
func yieldCore() { _, _, _ = syscall.RawSyscall6(unix.SYS_SCHED_YIELD, 0, 0, 0, 0, 0, 0) }

// A linuxSocket lets any goroutine read while another waits for bytes.
type linuxSocket struct {
	conn    net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// A transfer is a system call's arguments and results, kept to save allocating.
// The calls do not tell the scheduler, since the socket never blocks. They are the
// socket's own, as read and write would pass through the file layer first.
type transfer struct {
	call    func(fd uintptr)
	vectors [2]unix.Iovec
	n       uintptr
	errno   unix.Errno
}

func (t *transfer) aim(i int, b []byte) {
	t.vectors[i].Base = unsafe.SliceData(b)
	t.vectors[i].SetLen(len(b))
}

func (t *transfer) receive(fd uintptr) {
	t.n, _, t.errno = syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(t.vectors[0].Base)), uintptr(t.vectors[0].Len), 0, 0, 0)
}

func (t *transfer) send(fd uintptr) {
	if t.vectors[1].Len == 0 {
		t.n, _, t.errno = syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(t.vectors[0].Base)), uintptr(t.vectors[0].Len), unix.MSG_NOSIGNAL, 0, 0)
		return
	}
	message := unix.Msghdr{Iov: &t.vectors[0], Iovlen: 2}
	t.n, _, t.errno = syscall.RawSyscall6(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL, 0, 0, 0)
}

func (s *linuxSocket) tryRead(p []byte) (int, error) {
	t := &s.in
	t.aim(0, p)
	err := s.raw.Control(t.call)
	t.aim(0, nil)
	switch {
	case err != nil:
		return 0, err
	case t.errno == unix.EAGAIN:
		return 0, errWouldBlock
	case t.errno == unix.EINTR:
		return s.tryRead(p)
	case t.errno != 0:
		return 0, os.NewSyscallError("read", t.errno)
	case t.n == 0:
		return 0, io.EOF
	}
	return int(t.n), nil
}

func (s *linuxSocket) tryWrite(head, body []byte) int {
	t := &s.out
	t.aim(0, head)
	t.aim(1, body)
	err := s.raw.Control(t.call)
	t.vectors = [2]unix.Iovec{}
	if err != nil || t.errno != 0 {
		return 0
	}
	return int(t.n)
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
