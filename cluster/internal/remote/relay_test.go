package remote_test

import (
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/cluster"
)

// A relay stands before a worker, and counts the bytes.
type relay struct {
	bytes      atomic.Int64
	deaf, dumb sync.RWMutex // locked, they hold back what the client would hear and say
}

// relayTo puts a relay before a task. It must come before the client connects.
func (s *site) relayTo(task int) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.OK(err)
	r, target := new(relay), s.addrs[task]
	s.addrs[task] = listener.Addr().String()
	var running sync.WaitGroup
	var open []io.Closer
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			open = append(open, near)
			if far, err := net.Dial("tcp", target); err == nil {
				open = append(open, far)
				running.Go(func() { r.pass(far, near, &r.dumb) })
				running.Go(func() { r.pass(near, far, &r.deaf) })
			}
		}
	}()
	s.Cleanup(func() {
		listener.Close()
		<-accepting
		for _, c := range open {
			c.Close()
		}
		running.Wait()
	})
	return r
}

func (r *relay) pass(to, from net.Conn, hold *sync.RWMutex) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		hold.RLock()
		r.bytes.Add(int64(n))
		hold.RUnlock()
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

func newRelayedSite(s *site) (relays [3]*relay) {
	s.config.Transport = cluster.TransportTCP // rounds in shared memory would pass the relays by
	for task := 1; task <= 2; task++ {
		s.serve(task, "127.0.0.1")
		relays[task] = s.relayTo(task)
	}
	s.connect()
	return relays
}
