package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

// The byte that answers a dial.
const (
	welcome = iota + 1
	crossed // the peer is dialling too, and its connection is the one to keep
)

// dial needs the lock.
func (l *link) dial() {
	ctx, stop := context.WithCancel(l.mesh.ctx)
	l.state, l.stopDial = dialling, stop
	l.mesh.spawn(func() {
		defer stop()
		c, err := l.call(ctx)
		l.mu.Lock()
		wanted := l.state == dialling
		if wanted && err == nil {
			err = l.adopt(c)
		}
		if wanted && err != nil {
			l.endLocked(fmt.Errorf("connecting: %w", err))
		}
		l.mu.Unlock()
		switch {
		case wanted && err != nil:
			l.react()
		case !wanted && err == nil:
			c.discard()
		}
	})
}

// call returns a connection that the peer has agreed to use.
func (l *link) call(ctx context.Context) (pairedConn, error) {
	conn, err := l.mesh.cfg.Dial(ctx, l.process)
	if err != nil {
		return pairedConn{}, err
	}
	var answer [1]byte
	stop := context.AfterFunc(ctx, func() { conn.Raw().Close() })
	c, err := l.mesh.host.pair(l.process, conn, true)
	if err == nil {
		_, err = io.ReadFull(c, answer[:])
	}
	if stop() && err == nil && answer[0] == welcome {
		return c, nil
	}
	c.discard()
	if err != nil {
		return pairedConn{}, err
	}
	// The peer's own connection ends this wait.
	ctx, cancel := peerwait.WithLimit(ctx, peerwait.ConnectLimit(l.mesh.cfg.SilenceLimit))
	defer cancel()
	<-ctx.Done()
	return pairedConn{}, errors.New("it turned the connection down, and made none of its own")
}

// answer takes a connection that the peer has dialled. It never waits.
func (l *link) answer(conn Conn) {
	finish := func() {
		stop := context.AfterFunc(l.mesh.ctx, func() { conn.Raw().Close() })
		c, err := l.mesh.host.pair(l.process, conn, false)
		if !stop() || err != nil || !l.accept(c) {
			c.discard()
		}
	}
	if !l.mesh.host.holds(l.process) {
		finish()
		return
	}
	// A peer dials once, so one goroutine for each link is enough.
	l.mu.Lock()
	again := l.pairing
	l.pairing = true
	l.mu.Unlock()
	if again || !l.mesh.spawn(finish) {
		conn.Raw().Close()
	}
}

// accept reports whether it took c. When both ends dial, the lower one's wins.
func (l *link) accept(c pairedConn) bool {
	l.mu.Lock()
	if l.state == ended {
		l.mu.Unlock()
		return false
	}
	// A byte fits in a new socket, so these writes do not wait.
	if l.state == connected || l.state == dialling && l.process > l.mesh.cfg.Self {
		l.mu.Unlock()
		_, _ = c.Write([]byte{crossed})
		return false
	}
	_, err := c.Write([]byte{welcome})
	if err == nil {
		l.stopDial()
		if err := l.adopt(c); err != nil { // c is the link's all the same
			l.endLocked(err)
			defer l.react()
		}
	}
	l.mu.Unlock()
	return err == nil
}

// channelFor is the one place that chooses what carries a link's bytes. It returns the
// name that the debug page shows, and the TLS to put on top, if any.
func (l *link) channelFor(conn pairedConn) (_ channel.Channel, name string, tls Conn) {
	if conn.peer != nil {
		conn.Raw().Close()
		l.mesh.host.keep(l, conn.peer)
		l.delay.least.Store(1) // it needs no pings
		return conn.peer.Ring, "shared memory", nil
	}
	for _, kind := range l.mesh.cfg.Channels {
		switch ch := kind.Open(conn.Raw()); {
		case ch == nil:
		case conn.Encrypted():
			return ch, kind.Name + " with TLS", conn.Conn
		default:
			return ch, kind.Name, nil
		}
	}
	conn.Raw().Close()
	return nil, "", nil
}

// adopt makes conn the link's connection. It needs the lock.
func (l *link) adopt(conn pairedConn) error {
	ch, name, tls := l.channelFor(conn)
	if ch == nil {
		return errors.New("no kind of channel can serve the connection")
	}
	c := newConnection(l, ch, tls)
	if c.name, c.declined = name, conn.declined; conn.peer != nil {
		c.ring = conn.peer.Ring
	}
	l.state = connected
	l.open.Store(c)
	if !l.mesh.spawn(c.keepWriting) || !l.mesh.spawn(c.keepReading) {
		ch.Close()
		return l.mesh.ctx.Err()
	}
	early := l.early
	l.early = nil
	l.backlog.Store(0)
	l.silence.heard.Store(true)
	l.wakeSendersLocked()
	return c.write(nil, early)
}
