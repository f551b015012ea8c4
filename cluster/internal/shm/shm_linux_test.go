package shm

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// held counts this process's descriptors, and its mappings of segments.
func held() [2]int {
	return [2]int{len(must(os.ReadDir("/proc/self/fd"))), strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "memfd:troupe")}
}

// An end is one side of a pairing.
type end struct {
	conn  io.ReadWriter
	offer Offer
	peer  *Peer
	err   error
}

// newEnds checks, when the test ends, that nothing is left open or mapped.
func newEnds(t *testing.T) (leader, follower *end) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	dialled := must(net.Dial("tcp", listener.Addr().String()))
	accepted := must(listener.Accept())
	listener.Close()
	before := held()
	ends := []*end{{conn: accepted}, {conn: dialled}}
	segments := []*Segment{must(NewSegment(4096)), must(NewSegment(4096))}
	for i, e := range ends {
		e.offer = Offer{Boards: segments[i], RingBytes: MinRingBytes}
	}
	t.Cleanup(func() {
		for i, e := range ends {
			if segments[i].Close(); e.peer != nil {
				e.peer.Close()
			}
		}
		if after := held(); after != before {
			t.Errorf("descriptors and mappings went from %v to %v", before, after)
		}
		dialled.Close()
		accepted.Close()
	})
	return ends[0], ends[1]
}

func pair(leader, follower *end) {
	var wg sync.WaitGroup
	wg.Go(func() { leader.peer, leader.err = Pair(leader.conn, leader.offer, true) })
	follower.peer, follower.err = Pair(follower.conn, follower.offer, false)
	wg.Wait()
}

func rings(t *testing.T) (near, far *Ring) {
	a, b := newEnds(t)
	if pair(a, b); a.err != nil || b.err != nil {
		t.Fatal(a.err, b.err)
	}
	return a.peer.Ring, b.peer.Ring
}

func readAll(c channel.Channel, got func([]byte)) error {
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

func TestPeersSeeEachOthersBoardsAndCannotChangeThem(t *testing.T) {
	a, b := newEnds(t)
	if pair(a, b); a.err != nil || b.err != nil {
		t.Fatal(a.err, b.err)
	}
	a.offer.Boards.Bytes[7], b.offer.Boards.Bytes[7] = 1, 2
	if got := [2]byte{b.peer.Boards.Bytes[7], a.peer.Boards.Bytes[7]}; got != [2]byte{1, 2} {
		t.Errorf("they see %v", got)
	}
	fd := a.offer.Boards.fd
	_, mapErr := unix.Mmap(fd, 0, 4096, unix.PROT_WRITE, unix.MAP_SHARED)
	_, writeErr := unix.Write(fd, []byte{1})
	for what, err := range map[string]error{
		"map": mapErr, "write": writeErr, "shrink": unix.Ftruncate(fd, 0), "unprotect": unix.Mprotect(b.peer.Boards.Bytes, unix.PROT_WRITE),
	} {
		if err == nil {
			t.Errorf("a peer could %s the segment", what)
		}
	}
}

func TestASegmentThatCouldShrinkIsRefused(t *testing.T) {
	fd := must(unix.MemfdCreate("unsealed", unix.MFD_CLOEXEC))
	defer unix.Close(fd)
	if err := unix.Ftruncate(fd, 4096); err != nil {
		t.Fatal(err)
	}
	if _, err := openSegment(fd); err == nil || !strings.Contains(err.Error(), "not sealed") {
		t.Errorf("got %v", err)
	}
}

// invitationTap lets a test see or change the invitation as the follower reads it.
type invitationTap struct {
	io.ReadWriter
	tap func(*invitation)
}

func (c invitationTap) Read(p []byte) (int, error) {
	n, err := io.ReadFull(c.ReadWriter, p)
	if n == len(invitation{}) {
		c.tap((*invitation)(p))
	}
	return n, err
}

func TestBothEndsDeclineTogetherAndKeepTheirConnection(t *testing.T) {
	flip := func(at int) func(_, follower *end) {
		return func(_, e *end) { e.conn = invitationTap{e.conn, func(i *invitation) { i[at] ^= 1 }} }
	}
	for name, spoil := range map[string]func(leader, follower *end){
		"the leader has no memory":   func(e, _ *end) { e.offer.Boards = nil },
		"the follower has no memory": func(_, e *end) { e.offer.Boards = nil },
		"a ring of a wrong size":     func(e, _ *end) { e.offer.RingBytes += 4096 },
		"the socket is out of reach": flip(0),
		"the leader's token":         flip(tokenBytes),
		"the follower's token":       flip(2 * tokenBytes),
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newEnds(t)
			spoil(a, b)
			if pair(a, b); !errors.Is(a.err, ErrDeclined) || !errors.Is(b.err, ErrDeclined) {
				t.Fatalf("got %v and %v", a.err, b.err)
			}
			for _, way := range [][2]*end{{a, b}, {b, a}} {
				got := make([]byte, 4)
				must(way[0].conn.Write([]byte("next")))
				if must(io.ReadFull(way[1].conn, got)); string(got) != "next" {
					t.Errorf("the connection then carried %q", got)
				}
			}
		})
	}
}

func TestAStrangerGetsNothingAndHoldsNobodyUp(t *testing.T) {
	a, b := newEnds(t)
	var strangers []net.Conn
	b.conn = invitationTap{b.conn, func(i *invitation) {
		for _, says := range [][]byte{nil, make([]byte, tokenBytes), i.token(false)[:tokenBytes-1]} {
			c := must(net.Dial("unix", i.address().Name))
			must(c.Write(says))
			strangers = append(strangers, c)
		}
	}}
	if pair(a, b); a.err != nil || b.err != nil {
		t.Error(a.err, b.err)
	}
	for _, c := range strangers {
		if got, _ := io.ReadAll(c); len(got) > 0 {
			t.Errorf("a stranger got %d bytes", len(got))
		}
		c.Close()
	}
}

func TestBytesArriveInOrderAndThenTheEnd(t *testing.T) {
	near, far := rings(t)
	want := make([]byte, 4<<20+13)
	rand.NewChaCha8([32]byte{}).Read(want)
	if taken := near.TryWrite(want[:64], want[64:]); taken != MinRingBytes {
		t.Fatalf("an empty ring took %d bytes", taken)
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		defer near.Close()
		for rest := want[MinRingBytes:]; len(rest) > 0; {
			n := min(len(rest), 1+rand.IntN(1<<rand.IntN(18)))
			if err := near.Write(rest[:n]); err != nil {
				t.Error(err)
				return
			}
			rest = rest[n:]
		}
	})
	var got bytes.Buffer
	if err := readAll(far, func(b []byte) { got.Write(b) }); err != io.EOF || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("%d bytes of %d arrived, or they differ, and then %v", got.Len(), len(want), err)
	}
}

// Each end sleeps after every byte, and one mutes and unmutes meanwhile. A lost wake-up hangs.
func TestNoWakeUpIsLost(t *testing.T) {
	near, far := rings(t)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { _ = readAll(far, func(b []byte) { far.TryWrite(b, nil) }) })
	echoes := make(chan struct{})
	wg.Go(func() { _ = readAll(near, func([]byte) { echoes <- struct{}{} }) })
	for i := range 5000 {
		far.Mute(i%2 == 0)
		near.TryWrite([]byte{1}, nil)
		if i%4 == 0 {
			runtime.Gosched()
		}
		far.Mute(false)
		<-echoes
	}
	near.Interrupt()
	far.Interrupt()
}

func TestEitherEndsCloseEndsAWriteThatNobodyReads(t *testing.T) {
	for _, closer := range []string{"own", "peer"} {
		t.Run(closer, func(t *testing.T) {
			near, far := rings(t)
			ended := make(chan error)
			go func() { ended <- near.Write(make([]byte, 4*MinRingBytes)) }()
			_ = far.WhenReadable(func() error {
				_, err := far.TryRead(make([]byte, 1))
				return err // nil, which ends the reading, once the writer has begun
			})
			map[string]*Ring{"own": near, "peer": far}[closer].Close()
			if err := <-ended; err == nil {
				t.Error("the write succeeded")
			}
		})
	}
}

func TestAClosedRingCarriesNothing(t *testing.T) {
	near, _ := rings(t)
	near.Close()
	near.Mute(false)
	_, err := near.TryRead(make([]byte, 1))
	if n := near.TryWrite([]byte{1}, nil); n != 0 || err != net.ErrClosed || near.Write([]byte{1}) == nil || readAll(near, nil) != net.ErrClosed {
		t.Errorf("it wrote %d bytes, and reading gave %v", n, err)
	}
}

func TestAPeersImpossibleCountsAreNotUsed(t *testing.T) {
	near, far := rings(t)
	near.mine.written.Store(MinRingBytes + 1)
	near.mine.read.Store(1)
	if _, err := far.TryRead(make([]byte, 1)); err != errCorrupt {
		t.Errorf("reading gave %v", err)
	}
	if n := far.TryWrite([]byte{1}, nil); n != 0 {
		t.Errorf("it wrote %d bytes", n)
	}
}
