package shm

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// An invitation crosses the authenticated connection. Anyone on the host can reach an
// abstract socket, so each end shows its token there before it is given a segment.
type invitation [3 * tokenBytes]byte

const tokenBytes = 32

func (i *invitation) address() *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@troupe-" + hex.EncodeToString(i[:tokenBytes/2])}
}

func (i *invitation) token(ofLeader bool) []byte {
	if ofLeader {
		return i[tokenBytes:][:tokenBytes]
	}
	return i[2*tokenBytes:]
}

const (
	// No call on these sockets waits: agree has said that the other end's is done.
	socketType = unix.SOCK_STREAM | unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC
	// backlog is how many strangers can call before the peer, without ending the pairing.
	backlog = 16
)

// descriptors closes what a pairing has opened and not handed on.
type descriptors []int

func (d *descriptors) keep(fd int, err error) (int, error) {
	if err == nil {
		*d = append(*d, fd)
	}
	return fd, err
}

// file hands fd on.
func (d descriptors) file(fd int) *os.File {
	for i := range d {
		if d[i] == fd {
			d[i] = -1
		}
	}
	return os.NewFile(uintptr(fd), "shared memory's socket")
}

func (d *descriptors) close() {
	for _, fd := range *d {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

func (p *pairing) run(own Offer, leads bool) (peer *Peer) {
	var open descriptors
	var out, in, boards *Segment
	defer func() {
		if open.close(); peer == nil {
			out.Close()
			in.Close()
			boards.Close()
		}
	}()

	err := errors.New("this process has none")
	if own.Boards != nil {
		out, err = NewSegment(headerBytes + own.RingBytes)
	}
	if !p.agree(err) {
		return nil
	}
	// One socket says that bytes have come, and the other that there is room for more.
	var sockets [2]int
	if !p.connect(&open, sockets[:], leads) {
		return nil
	}
	if !p.agree(unix.Sendmsg(sockets[0], []byte{0}, unix.UnixRights(out.fd, own.Boards.fd), nil, unix.MSG_NOSIGNAL)) {
		return nil
	}
	out.closeFile()
	if in, boards, err = receiveSegments(&open, sockets[0]); err == nil {
		err = checkRing(in)
	}
	if !p.agree(err) {
		return nil
	}
	return &Peer{Ring: newRing(out, in, open.file(sockets[0]), open.file(sockets[1])), Boards: boards}
}

// connect sets each of sockets to one whose other end is the peer.
func (p *pairing) connect(open *descriptors, sockets []int, leads bool) bool {
	var invited invitation
	var listener int
	var err error
	if leads {
		rand.Read(invited[:])
		if listener, err = open.keep(unix.Socket(unix.AF_UNIX, socketType, 0)); err == nil {
			err = errors.Join(unix.Bind(listener, invited.address()), unix.Listen(listener, backlog))
		}
		p.send(invited[:])
	} else {
		p.receive(invited[:])
	}
	if !p.agree(err) {
		return false
	}
	for i := 0; i < len(sockets) && err == nil && !leads; i++ {
		sockets[i], err = call(open, &invited)
	}
	if !p.agree(err) {
		return false
	}
	for i := 0; i < len(sockets) && err == nil && leads; i++ {
		sockets[i], err = answer(open, listener, &invited)
	}
	if !p.agree(err) {
		return false
	}
	for i := 0; i < len(sockets) && err == nil && !leads; i++ {
		if !shows(sockets[i], invited.token(true)) {
			err = errors.New("a stranger answered in the peer's place")
		}
	}
	return p.agree(err)
}

func call(open *descriptors, invited *invitation) (int, error) {
	socket, err := open.keep(unix.Socket(unix.AF_UNIX, socketType, 0))
	if err == nil {
		err = os.NewSyscallError("connect", unix.Connect(socket, invited.address()))
	}
	if err == nil {
		err = unix.Send(socket, invited.token(false), unix.MSG_NOSIGNAL)
	}
	return socket, err
}

// answer returns the next caller that shows the peer's token.
func answer(open *descriptors, listener int, invited *invitation) (int, error) {
	for range backlog + 1 {
		socket, _, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if _, err = open.keep(socket, err); err != nil {
			return 0, os.NewSyscallError("accept", err)
		}
		if shows(socket, invited.token(false)) {
			return socket, unix.Send(socket, invited.token(true), unix.MSG_NOSIGNAL)
		}
	}
	return 0, errors.New("only strangers called")
}

func shows(socket int, token []byte) bool {
	var shown [tokenBytes]byte
	n, err := unix.Read(socket, shown[:])
	return err == nil && subtle.ConstantTimeCompare(shown[:n], token) == 1
}

func receiveSegments(open *descriptors, socket int) (ring, boards *Segment, err error) {
	control := make([]byte, unix.CmsgSpace(2*4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, nil, os.NewSyscallError("recvmsg", err)
	}
	var fds []int
	messages, _ := unix.ParseSocketControlMessage(control[:n])
	for _, message := range messages {
		rights, _ := unix.ParseUnixRights(&message)
		fds = append(fds, rights...)
	}
	if *open = append(*open, fds...); len(fds) != 2 {
		return nil, nil, errors.New("the peer's segments did not arrive: this process may have too many open files")
	}
	if ring, err = openSegment(fds[0]); err == nil {
		boards, err = openSegment(fds[1])
	}
	return ring, boards, err
}

func sendByte(socket uintptr) { _ = unix.Send(int(socket), []byte{0}, unix.MSG_NOSIGNAL) }
