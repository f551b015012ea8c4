package actors

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-engine/troupe/actors/internal/codec"
	"github.com/troupe-engine/troupe/internal/errs"
)

// windowBytes is how much one process may have sent to one actor that it has not answered.
// A larger message goes alone.
const windowBytes = 64 << 20

// remote is the part of a call that passes between processes, at either end.
type remote struct {
	link     *link
	id       uint64 // 0 until it is sent
	party    []byte
	request  []byte
	reply    []byte
	deadline time.Time // at the actor's end
}

// goBy has c pass over l. A large message counts for several at the gate.
func (c *call) goBy(l *link, request []byte) {
	c.remote = &remote{link: l, request: request}
	c.weight = int32(min(1+int64(len(request))*int64(c.to.limit)/windowBytes, int64(c.to.limit)))
}

func (l *link) reserve(ctx context.Context, c *call) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended != nil {
		return l.ended
	}
	return l.gateFor(c).enter(ctx, &l.mu, c)
}

func (l *link) overbook(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gateFor(c).used += int(c.weight)
}

// gateFor needs the lock.
func (l *link) gateFor(c *call) *gate {
	g := l.gates[c.to.id]
	if g == nil {
		g = new(gate)
		l.gates[c.to.id] = g
	}
	return g
}

func (l *link) unreserve(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leaveGate(c)
}

// leaveGate needs the lock.
func (l *link) leaveGate(c *call) {
	g := l.gates[c.to.id]
	if g.leave(c.weight, c.to.limit); g.used == 0 {
		delete(l.gates, c.to.id)
	}
}

func (l *link) post(c *call, awaited bool) {
	h := callHead{actor: c.to.id, tell: c.tell, span: trace.SpanContextFromContext(c.ctx), method: c.method.name, party: c.remote.party}
	if deadline, ok := c.ctx.Deadline(); ok {
		h.timeout = max(time.Until(deadline), 1)
	}
	var space [128]byte
	l.send(callFrame, c, h.append(space[:0]), awaited)
}

func (l *link) send(kind frameKind, c *call, head []byte, awaited bool) {
	l.mu.Lock()
	if ended := l.ended; ended != nil {
		l.mu.Unlock()
		c.end(ended)
		return
	}
	r := c.remote
	l.lastID++
	r.id, l.calls[l.lastID] = l.lastID, c
	l.queue(kind, r.id, head, r.request)
	if r.request = nil; c.isOver() { // abandoned with the rest of its mesh, whose rounds still count on it
		l.queue(cancelFrame, r.id, errs.Encode(context.Canceled), nil)
	}
	l.flushAndUnlock(awaited && len(l.calls) == 1)
}

// cancel leaves c's room taken until the other end has answered.
func (l *link) cancel(c *call, cause error) {
	encoded := errs.Encode(cause)
	l.mu.Lock()
	if l.calls[c.remote.id] == c {
		l.queue(cancelFrame, c.remote.id, encoded, nil)
	}
	l.flushAndUnlock(false)
}

// probe follows c. For a sender that waits for room, it follows the oldest call to that
// actor: if that has not been answered, no room is on its way back.
func (l *link) probe(c *call, p probe) {
	encoded, err := codec.Encode(&p)
	l.mu.Lock()
	id := c.remote.id
	if id == 0 && c.to != nil {
		for otherID, other := range l.calls {
			if other.to != nil && other.to.id == c.to.id && (id == 0 || otherID < id) {
				id = otherID
			}
		}
	}
	if id != 0 && err == nil {
		l.queue(probeFrame, id, nil, encoded)
	}
	l.flushAndUnlock(false)
}

func (l *link) takeReply(h header, head, payload []byte, refusal error) {
	l.mu.Lock()
	c := l.calls[h.id]
	if c == nil || h.kind != replyFrame {
		l.mu.Unlock()
		return
	}
	if delete(l.calls, h.id); c.to != nil {
		l.leaveGate(c)
	}
	l.mu.Unlock()
	if refusal == nil {
		refusal = errs.Decode(head)
	}
	switch {
	case refusal != nil && len(payload) > 0:
		c.end(echo{refusal})
	case refusal != nil:
		c.end(fmt.Errorf("in %s: %w", l.peer.Name, refusal))
	case !c.isOver():
		c.remote.reply = payload
		c.end(nil)
	}
}

// ask sends a request to the other process's system, in order with the calls. It does not
// wait, and the caller may hold the system's lock.
func (l *link) ask(ctx context.Context, q request) *Future[answer] {
	encoded, err := codec.Encode(&q)
	if err != nil {
		return failedFuture[answer](err)
	}
	f := &Future[answer]{call: call{ctx: ctx, remote: &remote{link: l, request: encoded}}}
	f.collectWith(f.decodeReply)
	l.send(requestFrame, &f.call, nil, false)
	return f
}
