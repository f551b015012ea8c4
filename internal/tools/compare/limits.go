package main

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// What two ranks' all-reduce cannot beat by much: each copying one buffer in
// memory, and each sending one to the other over loopback.
var (
	memoryLimit   = series{who: "two threads each copy the buffer", ranks: 2}
	loopbackLimit = series{who: "the buffer crosses loopback each way", ranks: 2}
	largeSizes    = sizes[3:]
)

// limitBytes is how much is moved to time one size.
const limitBytes = 512 * miB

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
	deadline := time.Now().Add(trialLimit)
	err = errors.Join(near.SetDeadline(deadline), far.SetDeadline(deadline))

	for _, size := range largeSizes {
		var b [4][]byte
		for i := range b {
			b[i] = make([]byte, size)
			clear(b[i]) // so that the pages exist
		}
		copier := func(dst, src []byte) func() error { return func() error { copy(dst, src); return nil } }
		writer := func(c net.Conn, b []byte) func() error { return func() error { _, err := c.Write(b); return err } }
		reader := func(c net.Conn, b []byte) func() error {
			return func() error { _, err := io.ReadFull(c, b); return err }
		}
		err = errors.Join(err,
			timeTogether(best, memoryLimit, size, copier(b[0], b[1]), copier(b[2], b[3])),
			timeTogether(best, loopbackLimit, size, writer(near, b[0]), reader(near, b[1]), writer(far, b[2]), reader(far, b[3])))
	}
	return err
}

func timeTogether(best results, s series, size int, tasks ...func() error) error {
	var all sync.WaitGroup
	repeats, failures, start := limitBytes/size, make([]error, len(tasks)), time.Now()
	for i, task := range tasks {
		all.Go(func() {
			for n := 0; n < repeats && failures[i] == nil; n++ {
				failures[i] = task()
			}
		})
	}
	all.Wait()
	best.offer(s, size, float64(time.Since(start).Microseconds())/float64(repeats))
	return errors.Join(failures...)
}
