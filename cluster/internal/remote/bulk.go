package remote

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A label says what a bulk connection is for: the rounds of a team, or with no
// team the tensors of a client.
type label struct {
	Token, Team uint64
	From, To    uint32 // runs of the team
}

func parseLabel(detail []byte) (l label, ok bool) {
	used, err := binary.Decode(detail, binary.BigEndian, &l)
	return l, err == nil && used == len(detail)
}

func (p peer) dial(ctx context.Context, c *secure.Credentials, l label) (*secure.Conn, error) {
	l.Token = p.token
	detail, err := binary.Append(nil, binary.BigEndian, l)
	if err != nil {
		return nil, err
	}
	return c.Dial(ctx, p.addr, secure.Request{Purpose: secure.Bulk, To: p.listener, Detail: detail})
}

// A connection for tensors carries one exchange at a time: a request, an answer
// that is an error or empty, and then the elements. Frames of no bytes may come before
// the answer, to show that the connection still works.
const (
	downloadRequest = iota + 1 // a tensor's number
	uploadRequest              // an order's number, an input's index, and a spec

	maxFrame = errs.MaxText + 1<<10
	// maxTransfers is how many tensors move at once between two processes.
	maxTransfers = 8
)

func writeFrame(c io.Writer, write func(*writer)) error {
	w := writer{make([]byte, 2, 64)}
	write(&w)
	binary.LittleEndian.PutUint16(w.b, uint16(len(w.b)-2))
	_, err := c.Write(w.b)
	return err
}

func readFrame(c io.Reader) (*reader, error) {
	var head [2]byte
	if _, err := io.ReadFull(c, head[:]); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint16(head[:])
	if size > maxFrame {
		return nil, errMalformed
	}
	r := &reader{b: make([]byte, size)}
	_, err := io.ReadFull(c, r.b)
	return r, err
}

func answer(c io.Writer, refusal error) error {
	return writeFrame(c, func(w *writer) { w.error(refusal) })
}

// ask sends a request, and returns its answer.
func ask(c io.ReadWriter, request func(*writer)) (refusal, broken error) {
	if err := writeFrame(c, request); err != nil {
		return nil, err
	}
	r, err := readFrame(c)
	for err == nil && len(r.b) == 0 {
		r, err = readFrame(c)
	}
	if err != nil {
		return nil, err
	}
	refusal = r.error()
	return refusal, r.err
}

// silenceLimit is for the connections of tensors and rounds. If a whole task is frozen, the
// heartbeats find that first, and the error names the task.
func silenceLimit(heartbeat time.Duration) time.Duration { return heartbeat * 3 / 2 }

// A watchedConn fails a read that brings nothing for its limit. It waits in parts, so that
// a pause of this process uses up only one.
type watchedConn struct {
	net.Conn
	limit time.Duration
}

func (c watchedConn) Read(p []byte) (int, error) {
	defer c.SetReadDeadline(time.Time{})
	for part := 1; ; part++ {
		_ = c.SetReadDeadline(time.Now().Add(c.limit / beats)) // if it is closed, the read says so
		if n, err := c.Conn.Read(p); n > 0 || part == beats || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
}

// keepAlive is for the time before an answer.
func (c watchedConn) keepAlive() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	beating.Go(func() {
		keeper.Every(ctx, c.limit/beats, func() { _ = writeFrame(c, func(*writer) {}) }) // the answer finds any error
	})
	return func() {
		cancel()
		beating.Wait()
	}
}

func writeElements(c io.Writer, t *tensor.Tensor) error {
	_, err := c.Write((*dense.Tensor)(t).Bytes())
	return err
}

func allocate(s ops.Spec) (*tensor.Tensor, error) {
	t, err := dense.New(elem.Type(s.DType), s.Shape)
	return (*tensor.Tensor)(t), err
}

func readElements(c io.Reader, into *tensor.Tensor) error {
	_, err := io.ReadFull(c, (*dense.Tensor)(into).Bytes())
	return err
}

// A tensorMover moves tensors to and from the table that one worker keeps for one client.
type tensorMover struct {
	peer
	credentials *secure.Credentials
	heartbeat   time.Duration
	turns       chan struct{}

	mu     sync.Mutex
	idle   []*secure.Conn
	closed bool
}

func newTensorMover(p peer, c *secure.Credentials, heartbeat time.Duration) *tensorMover {
	return &tensorMover{peer: p, credentials: c.WithHeartbeatLimit(heartbeat), heartbeat: heartbeat, turns: make(chan struct{}, maxTransfers)}
}

// download calls prepare, which may refuse, when its turn has come.
func (m *tensorMover) download(ctx context.Context, id uint64, s ops.Spec, prepare func() error) (t *tensor.Tensor, err error) {
	err = m.exchange(ctx, func(c watchedConn) (refusal, broken error) {
		if refusal = prepare(); refusal == nil {
			t, refusal = allocate(s)
		}
		if refusal == nil {
			refusal, broken = ask(c, func(w *writer) { w.uint(downloadRequest); w.uint(id) })
		}
		if refusal != nil || broken != nil {
			return refusal, broken
		}
		return nil, readElements(c, t)
	})
	return t, err
}

func (m *tensorMover) upload(ctx context.Context, order uint64, input int, t *tensor.Tensor) error {
	return m.exchange(ctx, func(c watchedConn) (refusal, broken error) {
		refusal, broken = ask(c, func(w *writer) { w.uint(uploadRequest); w.uint(order); w.count(input); w.spec(specOf(t)) })
		if refusal != nil || broken != nil {
			return refusal, broken
		}
		return nil, writeElements(c, t)
	})
}

// exchange lends talk a connection. The end of ctx closes it.
func (m *tensorMover) exchange(ctx context.Context, talk func(watchedConn) (refusal, broken error)) error {
	select {
	case m.turns <- struct{}{}:
		defer func() { <-m.turns }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c, err := m.connection(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	keep := context.AfterFunc(ctx, func() { c.Close() })
	refusal, broken := talk(watchedConn{c, silenceLimit(m.heartbeat)})
	if keep() && broken == nil {
		m.giveBack(c)
	} else {
		c.Close()
	}
	if broken != nil {
		return cmp.Or(context.Cause(ctx), errs.New(errs.Unavailable, "moving a tensor to or from %q: %v", m.addr, broken))
	}
	return refusal
}

func (m *tensorMover) connection(ctx context.Context) (*secure.Conn, error) {
	m.mu.Lock()
	if n := len(m.idle); n > 0 {
		defer m.mu.Unlock()
		c := m.idle[n-1]
		m.idle = m.idle[:n-1]
		return c, nil
	}
	m.mu.Unlock()
	// Go may keep the handshake's stopped timer until it is due, and with it every parent of its
	// context. If ctx were one, the op's tensors could not be freed until then.
	dialling, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	return m.dial(dialling, m.credentials, label{})
}

func (m *tensorMover) giveBack(c *secure.Conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		c.Close()
	} else {
		m.idle = append(m.idle, c)
	}
}

func (m *tensorMover) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.idle {
		c.Close()
	}
	m.idle, m.closed = nil, true
}
