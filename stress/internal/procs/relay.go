package procs

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/troupe-engine/troupe/stress/internal/trial"
)

// A relay passes connections on to a child, so that they can be cut.
type relay struct {
	listener net.Listener
	running  sync.WaitGroup

	mu   sync.Mutex
	open map[net.Conn]bool
}

func newRelay(t *trial.Trial, to string) *relay {
	r := &relay{listener: listen(), open: map[net.Conn]bool{}}
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() {
		cancel()
		r.listener.Close()
		r.running.Wait()
	})
	r.running.Go(func() {
		for {
			near, err := r.listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.carry(ctx, near, to) })
		}
	})
	return r
}

func (r *relay) addr() string { return r.listener.Addr().String() }

func (r *relay) carry(ctx context.Context, near net.Conn, to string) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	if err != nil {
		return
	}
	defer far.Close()
	defer context.AfterFunc(ctx, func() { near.Close(); far.Close() })()
	r.mu.Lock()
	r.open[near] = true
	r.mu.Unlock()

	var copying sync.WaitGroup
	for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
		copying.Go(func() {
			// Hiding their types keeps io.Copy from pooling pipes, which would pass for a leak.
			if _, err := io.Copy(struct{ io.Writer }{way[0]}, struct{ io.Reader }{way[1]}); err != nil {
				near.Close()
				far.Close()
			}
			_ = way[0].(*net.TCPConn).CloseWrite() // it may be closed already
		})
	}
	copying.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, near)
}

// cut closes the connections that are open, and returns how many there were.
func (r *relay) cut() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.open {
		conn.Close()
	}
	return len(r.open)
}
