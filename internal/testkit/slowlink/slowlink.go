// Package slowlink makes a loopback address as slow and as unreliable to reach as a
// distant one, by relaying its connections. It needs no privilege.
package slowlink

import (
	"context"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Each direction of a connection holds at most maxPieces reads of pieceBytes: 64 MiB.
const (
	pieceBytes = 256 << 10
	maxPieces  = 256
)

// A Link says how slow the way is. Both fields apply to each direction of each connection.
type Link struct {
	Delay time.Duration // half a round trip
	Rate  int           // in bytes a second; 0 means no limit
}

// A Relay passes connections on to one address.
type Relay struct {
	link     Link
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup
	accepted atomic.Int64
	silenced atomic.Pointer[[2]int64] // the connections from one number up to another
	stalled  sync.RWMutex
	open     sync.Map // a function that closes each connection, by its number
}

// Relay listens on a free port of loopback, and passes each connection on to the address to.
func (l Link) Relay(to string) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Relay{link: l, listener: listener, stop: stop}
	r.running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			number := r.accepted.Add(1) - 1
			r.running.Go(func() { r.serve(ctx, near, to, number) })
		}
	})
	return r, nil
}

// Addr returns where the relay listens.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Silence has the connections that exist drop all that is sent, as a firewall might, but
// for so many of the first. They stay open.
func (r *Relay) Silence(spared int) { r.silenced.Store(&[2]int64{int64(spared), r.accepted.Load()}) }

// Stall has the relay read nothing for a while, as a slow reader would. It returns afterwards.
func (r *Relay) Stall(d time.Duration) {
	r.stalled.Lock()
	defer r.stalled.Unlock()
	time.Sleep(d)
}

// Cut closes the connections that are open, and returns how many there were.
func (r *Relay) Cut() int {
	open := maps.Collect(r.open.Range) // first, or it might cut those that take their place
	for _, end := range open {
		end.(func())()
	}
	return len(open)
}

// Close ends every connection, and waits for the relay's goroutines.
func (r *Relay) Close() {
	r.stop()
	r.listener.Close()
	r.running.Wait()
}

func (r *Relay) serve(ctx context.Context, near net.Conn, to string, number int64) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	if err != nil {
		return
	}
	defer far.Close()
	end := func() { near.Close(); far.Close() }
	defer context.AfterFunc(ctx, end)()
	r.open.Store(number, end)
	defer r.open.Delete(number)
	var ways sync.WaitGroup
	for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
		pieces := make(chan piece, maxPieces)
		ways.Go(func() { r.read(way[0], pieces, number) })
		ways.Go(func() { write(ctx, way[1], pieces) })
	}
	ways.Wait()
}

// A piece is the result of one read. An empty one is the end of the connection.
type piece struct {
	buffer *[pieceBytes]byte
	length int
	due    time.Time
}

var buffers = sync.Pool{New: func() any { return new([pieceBytes]byte) }}

// read takes bytes no faster than the rate, so that the rest stay with the sender.
func (r *Relay) read(from net.Conn, pieces chan<- piece, number int64) {
	defer close(pieces)
	most := pieceBytes
	if r.link.Rate > 0 {
		most = min(most, r.link.Rate/100+1)
	}
	for n := -1; n != 0; {
		buffer := buffers.Get().(*[pieceBytes]byte)
		r.stalled.RLock()
		r.stalled.RUnlock() //lint:ignore SA2001 it only waits for a stall to end
		n, _ = from.Read(buffer[:most])
		if s := r.silenced.Load(); n > 0 && s != nil && s[0] <= number && number < s[1] {
			continue
		}
		if r.link.Rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(r.link.Rate))
		}
		pieces <- piece{buffer, n, time.Now().Add(r.link.Delay)}
	}
}

func write(ctx context.Context, to net.Conn, pieces <-chan piece) {
	for p := range pieces {
		select {
		case <-time.After(time.Until(p.due)):
		case <-ctx.Done():
		}
		_, _ = to.Write(p.buffer[:p.length]) // the reader of to finds out that it has ended
		buffers.Put(p.buffer)
	}
	_ = to.(*net.TCPConn).CloseWrite()
}
