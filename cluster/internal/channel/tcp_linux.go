package channel

import (
	"cmp"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func systemKinds() []Kind { return []Kind{{"linux-tcp", openLinuxTCP}} }

// A linuxTCP lets any goroutine read while another waits for bytes.
type linuxTCP struct {
	tcp
	raw     syscall.RawConn
	in, out transfer
}

func openLinuxTCP(socket net.Conn) Channel {
	conn, ok := socket.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	c := &linuxTCP{tcp: tcp{socket}, raw: raw}
	c.in.call, c.out.call = c.in.receive, c.out.send
	return c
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

func (t *transfer) setVector(i int, b []byte) {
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

func (c *linuxTCP) TryRead(p []byte) (int, error) {
	t := &c.in
	t.setVector(0, p)
	err := c.raw.Control(t.call)
	t.setVector(0, nil)
	switch {
	case err != nil:
		return 0, err
	case t.errno == unix.EAGAIN:
		return 0, ErrWouldBlock
	case t.errno == unix.EINTR:
		return c.TryRead(p)
	case t.errno != 0:
		return 0, os.NewSyscallError("read", t.errno)
	case t.n == 0:
		return 0, io.EOF
	}
	return int(t.n), nil
}

func (c *linuxTCP) TryWrite(head, body []byte) int {
	t := &c.out
	t.setVector(0, head)
	t.setVector(1, body)
	err := c.raw.Control(t.call)
	t.vectors = [2]unix.Iovec{}
	if err != nil || t.errno != 0 {
		return 0
	}
	return int(t.n)
}

func (c *linuxTCP) WhenReadable(drain func() error) error {
	var failure error
	err := c.raw.Read(func(uintptr) bool {
		failure = drain()
		return failure != ErrWouldBlock
	})
	return cmp.Or(err, failure)
}

func (c *linuxTCP) Polls() bool { return true }

// mutedMark is how many bytes must be unread before a muted socket announces them.
const mutedMark = 2 << 20

// Mute raises the low-water mark, which reads that do not wait ignore. Lowering
// it again announces whatever has come.
func (c *linuxTCP) Mute(on bool) {
	mark := 1
	if on {
		mark = mutedMark
	}
	_ = c.raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, mark) })
}
