package main

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// What two ranks' all-reduce cannot beat by much: moving the same bytes, with no
// arithmetic, no checks and no meeting between calls.
var (
	memoryLimit   = series{who: "two threads copy one buffer to the other", ranks: 2}
	loopbackLimit = series{who: "the buffer crosses loopback each way", ranks: 2}
	largeSizes    = sizes[3:]
)

const (
	batchBytes = 64 * miB
	batches    = 9
	pieceBytes = 512 << 10
)

func measureLimits(best results) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return err
	}
	defer near.Close()
	far, err := listener.Accept()
	if err != nil {
		return err
	}
	defer far.Close()

	for _, size := range largeSizes {
		a, b := make([]byte, size), make([]byte, size)
		clear(a) // so that the pages exist
		clear(b)
		err = errors.Join(err,
			timeTogether(best, memoryLimit, size, copier(a[:size/2], b[:size/2]), copier(a[size/2:], b[size/2:])),
			timeTogether(best, loopbackLimit, size, swapper(near, a), swapper(far, b)))
	}
	return err
}

func copier(dst, src []byte) func() error {
	return func() error { copy(dst, src); return nil }
}

// swapper sends each piece of b, and reads the other end's into its place. It polls.
func swapper(c net.Conn, b []byte) func() error {
	return func() (failure error) {
		raw, err := c.(*net.TCPConn).SyscallConn()
		if err != nil {
			return err
		}
		deadline := time.Now().Add(trialLimit)
		return errors.Join(raw.Control(func(fd uintptr) {
			for at := 0; at < len(b) && failure == nil; at += pieceBytes {
				failure = swap(int(fd), b[at:][:pieceBytes], deadline)
			}
		}), failure)
	}
}

func swap(fd int, piece []byte, deadline time.Time) error {
	try := func(call func(int, []byte) (int, error), b []byte) (int, error) {
		if len(b) == 0 {
			return 0, nil
		}
		switch n, err := call(fd, b); {
		case err == syscall.EAGAIN || err == syscall.EINTR:
			return 0, nil
		case n == 0:
			return 0, io.ErrUnexpectedEOF
		default:
			return n, err
		}
	}
	for sent, got := 0, 0; got < len(piece); {
		wrote, writeErr := try(syscall.Write, piece[sent:])
		read, readErr := try(syscall.Read, piece[got:sent+max(wrote, 0)])
		if err := errors.Join(writeErr, readErr); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return errors.New("loopback has stalled")
		}
		sent, got = sent+wrote, got+read
	}
	return nil
}

// timeTogether offers the median batch's time, as the drivers do.
func timeTogether(best results, s series, size int, tasks ...func() error) error {
	repeats, failures := batchBytes/size, make([]error, len(tasks))
	var times []time.Duration
	for range batches {
		var all sync.WaitGroup
		start := time.Now()
		for i, task := range tasks {
			all.Go(func() {
				for n := 0; n < repeats && failures[i] == nil; n++ {
					failures[i] = task()
				}
			})
		}
		all.Wait()
		if err := errors.Join(failures...); err != nil {
			return err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	best.offer(s, size, float64(times[batches/2].Microseconds())/float64(repeats))
	return nil
}
