package channel

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

// eachKind calls f with the two ends of a channel of each kind.
func eachKind(t *testing.T, f func(t *testing.T, near, far Channel)) {
	for _, kind := range Kinds() {
		t.Run(kind.Name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			dialled, err := net.Dial("tcp", listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			accepted, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			opened := make(chan Channel)
			go func() { opened <- kind.Open(accepted) }()
			near, far := kind.Open(dialled), <-opened
			defer near.Close()
			defer far.Close()
			f(t, near, far)
		})
	}
}

// readAll reads until the channel ends, and passes each piece to got.
func readAll(c Channel, got func([]byte)) error {
	buffer := make([]byte, 10_000)
	return c.WhenReadable(func() error {
		for {
			n, err := c.TryRead(buffer)
			if err != nil {
				return err
			}
			got(buffer[:n])
		}
	})
}

func TestBytesArriveInOrderAndThenTheEnd(t *testing.T) {
	want := make([]byte, 8<<20)
	rand.NewChaCha8([32]byte{}).Read(want)
	eachKind(t, func(t *testing.T, near, far Channel) {
		taken := near.TryWrite(want[:64], want[64:]) // nobody reads yet, so it must not wait
		written := make(chan error)
		go func() {
			err := near.Write(want[taken:])
			near.Close()
			written <- err
		}()
		var got bytes.Buffer
		if err := readAll(far, func(b []byte) { got.Write(b) }); err != io.EOF || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("%d bytes of %d arrived, or they differ, and then %v", got.Len(), len(want), err)
		}
		if err := <-written; err != nil {
			t.Error(err)
		}
	})
}

func TestAnInterruptEndsTheWaitForBytes(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far Channel) {
		near.Interrupt()
		before := readAll(near, nil)
		during := far.WhenReadable(func() error { far.Interrupt(); return ErrWouldBlock })
		for _, err := range []error{before, during} {
			if err == nil || err == ErrWouldBlock {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestCloseEndsAWriteThatNobodyReads(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far Channel) {
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			for block := make([]byte, 1<<20); near.Write(block) == nil; {
			}
		}()
		_ = far.WhenReadable(func() error {
			_, err := far.TryRead(make([]byte, 1))
			return err // nil, which ends the reading, once the writer has begun
		})
		near.Close()
		<-ended
	})
}

func TestAMutedChannelCanBePolledAndAnnouncesTheRestLater(t *testing.T) {
	eachKind(t, func(t *testing.T, near, far Channel) {
		far.Mute(true)
		if err := near.Write([]byte("ab")); err != nil {
			t.Fatal(err)
		}
		want := "ab"
		if far.Polls() {
			first := make([]byte, 1)
			for _, err := far.TryRead(first); err != nil; _, err = far.TryRead(first) {
				if runtime.Gosched(); err != ErrWouldBlock {
					t.Fatal(err)
				}
			}
			want = "b"
		}
		got, muted := make([]byte, 2), true
		err := far.WhenReadable(func() error {
			if muted {
				muted = false
				far.Mute(false)
				return ErrWouldBlock
			}
			n, err := far.TryRead(got)
			if err == nil {
				got = got[:n]
			}
			return err
		})
		if string(got) != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}
