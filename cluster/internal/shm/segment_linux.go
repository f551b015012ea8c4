package shm

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Host returns a number that two processes share if they run on one kernel and in one
// network namespace, which is where [Pair] can work. It is 0 if that is not known.
func Host() uint64 {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, linkErr := os.Readlink("/proc/thread-self/ns/net")
	if err != nil || linkErr != nil {
		return 0
	}
	sum := sha256.Sum256(append(boot, network...))
	return binary.LittleEndian.Uint64(sum[:]) | 1
}

// seals keep the size, so that no reader can fault, and let nobody else write.
const seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_FUTURE_WRITE | unix.F_SEAL_SEAL

// mapping maps every page at once, which spares the first rounds their page faults.
const mapping = unix.MAP_SHARED | unix.MAP_POPULATE

// maxSegmentBytes bounds what a peer can have this process map.
const maxSegmentBytes = 1 << 30

// NewSegment returns zeroed memory that only this process can write.
func NewSegment(bytes int) (*Segment, error) {
	fd, err := unix.MemfdCreate("troupe", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	s := &Segment{fd: fd}
	// Taking the pages now makes a lack of memory an error here, and not a fault later.
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Fallocate(fd, 0, 0, int64(bytes))
	}
	if err == nil {
		s.Bytes, err = unix.Mmap(fd, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, mapping)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("making a segment of %d bytes: %w", bytes, err)
	}
	return s, nil
}

// openSegment maps a peer's segment for reading. The caller keeps fd.
func openSegment(fd int) (*Segment, error) {
	var stat unix.Stat_t
	has, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err = errors.Join(err, unix.Fstat(fd, &stat)); err != nil || has&seals != seals || stat.Size > maxSegmentBytes {
		return nil, errors.Join(errors.New("the peer's segment is not sealed, or is too large"), err)
	}
	bytes, err := unix.Mmap(fd, 0, int(stat.Size), unix.PROT_READ, mapping)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return &Segment{Bytes: bytes, fd: -1}, nil
}

// Close unmaps the segment, which may be nil. Peers keep their own mappings.
func (s *Segment) Close() {
	if s == nil {
		return
	}
	if s.Bytes != nil {
		_ = unix.Munmap(s.Bytes)
	}
	s.closeFile()
	s.Bytes = nil
}

// closeFile keeps the mapping, but the segment can be given to nobody else.
func (s *Segment) closeFile() {
	if s.fd >= 0 {
		unix.Close(s.fd)
	}
	s.fd = -1
}
