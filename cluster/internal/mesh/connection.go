package mesh

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/cluster/internal/shm"
)

// maxKeptBuffer is the largest emptied buffer that a connection keeps.
const maxKeptBuffer = 2 * chunkBytes

// A connection reads and writes frames without ever making its caller wait.
type connection struct {
	link     *link
	channel  channel.Channel
	ring     *shm.Ring // the same, if it is shared memory
	polls    bool
	tls      Conn   // nil unless encrypted
	name     string // of what carries the bytes
	declined error  // why that is not shared memory, on one host

	polled, muted atomic.Bool

	reading sync.Mutex
	parser  parser

	joined []byte // guarded by the link's lock

	mu         sync.Mutex
	unsent     []byte      // as the channel is to get them
	batchBytes int         // that keepWriting has taken from it
	writing    atomic.Bool // keepWriting has taken over
	wakeWriter chan struct{}
}

// newConnection puts frames on ch. If tls is not nil, they pass through it.
func newConnection(l *link, ch channel.Channel, tls Conn) *connection {
	c := &connection{link: l, channel: ch, polls: ch.Polls(), tls: tls, wakeWriter: make(chan struct{}, 1)}
	c.parser = parser{link: l, read: ch.TryRead}
	if tls != nil {
		tls.Redirect((*records)(c))
		c.parser.read = tls.Read
	}
	return c
}

// records is the channel as TLS sees it. TLS resumes a read that would block, but
// never a write, so writes always succeed.
type records connection

func (r *records) Read(p []byte) (int, error) { return r.channel.TryRead(p) }

func (r *records) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsent = append(r.unsent, p...)
	return len(p), nil
}

// maxJoined is the largest frame that is copied to make it one piece, which saves a
// TLS record, or the kernel gathering two.
const maxJoined = 4 << 10

// write needs the link's lock.
func (c *connection) write(head, body []byte) error {
	if c.ring == nil && len(body) > 0 && len(body) <= maxJoined {
		c.joined = append(append(c.joined[:0], head...), body...)
		head, body = c.joined, nil
	}
	if c.tls != nil {
		for _, piece := range [...][]byte{head, body} {
			if len(piece) == 0 {
				continue
			}
			if _, err := c.tls.Write(piece); err != nil {
				return err
			}
		}
	} else if !c.writing.Load() { // so nothing is unsent, and only this goroutine can change that
		n := c.channel.TryWrite(head, body)
		if n == len(head)+len(body) {
			return nil
		}
		head, body = head[min(n, len(head)):], body[max(n-len(head), 0):]
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tls == nil {
		c.unsent = append(append(c.unsent, head...), body...)
	} else if len(c.unsent) > 0 && !c.writing.Load() {
		c.unsent = c.unsent[:copy(c.unsent, c.unsent[c.channel.TryWrite(c.unsent, nil):])]
	}
	c.link.backlog.Store(int64(c.batchBytes + len(c.unsent)))
	if len(c.unsent) > maxBacklog {
		return errBacklog
	}
	if len(c.unsent) > 0 && !c.writing.Load() {
		c.writing.Store(true)
		c.wakeWriter <- struct{}{}
	}
	return nil
}

func (c *connection) backedUp() bool { return c.writing.Load() }

// keepWriting writes what the channel did not take at once. After an error it
// leaves the ending to the reader, since the peer's last frames may be unread.
func (c *connection) keepWriting() {
	var batch []byte
	for range c.wakeWriter {
		for {
			if cap(batch) > maxKeptBuffer {
				batch = nil
			}
			c.mu.Lock()
			batch, c.unsent = c.unsent, batch[:0]
			c.batchBytes = len(batch)
			c.link.backlog.Store(int64(len(batch)))
			c.writing.Store(len(batch) > 0)
			c.mu.Unlock()
			if len(batch) == 0 {
				break
			}
			if err := c.channel.Write(batch); err != nil {
				return
			}
		}
		c.link.wakeSenders()
	}
}

func (c *connection) keepReading() {
	err := c.channel.WhenReadable(func() error {
		c.reading.Lock()
		defer c.reading.Unlock()
		return c.parser.drain()
	})
	c.reading.Lock()
	err, farewell := cmp.Or(c.parser.failure, err), c.parser.farewell
	c.reading.Unlock()
	if errors.Is(err, errGoodbye) {
		c.link.left(farewell)
	}
	c.link.end(err)
	c.channel.Close()
}

// poll reads a little, unless someone else is reading.
func (c *connection) poll() {
	if !c.polls || !c.reading.TryLock() {
		return
	}
	c.link.mesh.poller.notePoll(c)
	var err error
	if c.tls != nil {
		err = c.parser.drain() // nothing would announce what TLS has read ahead
	} else {
		err = c.parser.advance()
	}
	c.reading.Unlock()
	if err != nil && err != channel.ErrWouldBlock {
		c.channel.Interrupt() // keepReading finds the error in the parser
	}
}

// pollRing is poll for shared memory that has bytes pending. It decodes a whole message
// where it lies, and calls as few functions deep as it can, since a processor foresees
// only so many returns.
func (c *connection) pollRing() {
	if !c.reading.TryLock() {
		return
	}
	if msg := c.parser.takeMessage(c.ring); msg != nil {
		c.link.mesh.group.Tell(msg.Delivery(c.link.mesh.machine))
		c.reading.Unlock()
		return
	}
	c.reading.Unlock()
	c.poll()
}

// close needs the link's lock. It leaves the channel to keepReading, because
// closing one waits for its readers, and the caller may be one of them.
func (c *connection) close() {
	close(c.wakeWriter)
	c.channel.Interrupt()
}
