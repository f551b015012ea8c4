package actors

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-engine/troupe/actors/internal/codec"
	"github.com/troupe-engine/troupe/internal/errs"
)

// maxWaiting bounds the requests of one link that wait, such as watches. Calls are
// bounded by the gates.
const maxWaiting = 1 << 16

// take handles a frame from the end that dialled.
func (l *link) take(h header, head, payload []byte, refusal error) {
	switch {
	case h.kind == cancelFrame || h.kind == probeFrame:
		l.follow(h, head, payload)
		return
	case refusal != nil:
	case h.kind == callFrame:
		refusal = l.takeCall(h.id, head, payload)
	case h.kind == requestFrame:
		refusal = l.takeRequest(h.id, payload)
	default:
		refusal = errs.Invalid("messages of kind %d are unknown", h.kind)
	}
	if refusal != nil {
		l.say(replyFrame, h.id, errs.Encode(refusal), nil)
	}
}

// follow takes a frame about an earlier call.
func (l *link) follow(h header, head, payload []byte) {
	l.mu.Lock()
	c := l.calls[h.id]
	l.mu.Unlock()
	var p probe
	switch {
	case c == nil:
	case h.kind == cancelFrame && len(head) > 0:
		if cause := errs.Decode(head); !isTimeout(cause) || c.deadline().IsZero() {
			c.context.interrupt(cause)
		} else {
			c.context.expire(cause)
		}
	case h.kind == probeFrame && codec.Decode(payload, &p, nil) == nil:
		c.probe(p)
	}
}

// An incoming is a call from another process.
type incoming struct {
	call
	from   remote
	method string
}

func (l *link) newIncoming(id uint64) *incoming {
	in := &incoming{call: call{ctx: context.Background()}, from: remote{link: l, id: id}}
	in.remote, in.work, in.context.call, in.then = &in.from, in, &in.call, in.answer
	return in
}

// admit lists in until it is answered.
func (l *link) admit(in *incoming) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended == nil {
		l.calls[in.from.id] = &in.call
	}
	return l.ended
}

func (l *link) takeCall(id uint64, head, payload []byte) error {
	var h callHead
	if err := h.parse(head); err != nil {
		return err
	}
	in, s := l.newIncoming(id), l.system
	in.tell, in.method, in.from.request = h.tell, h.method, payload
	if h.span.IsValid() {
		in.ctx = trace.ContextWithSpanContext(in.ctx, h.span)
	}
	if h.timeout > 0 {
		in.from.deadline = time.Now().Add(h.timeout)
	}
	s.mu.Lock()
	a, err := s.cellOf(h.actor)
	s.mu.Unlock()
	if err == nil && len(h.party) > 0 {
		p := new(party)
		if err = codec.Decode(h.party, p, nil); err == nil {
			in.seat, err = s.seat(p, a.member)
		}
	}
	if err != nil {
		return err
	}
	in.to, in.context.cell = &a.address, a
	if err := l.admit(in); err != nil {
		in.finish(err)
	} else {
		a.post(&in.call)
	}
	return nil
}

// run decodes on the actor's worker, so that neither a large message nor a user's
// UnmarshalBinary holds up the connection.
func (in *incoming) run(state any, c *Context) error {
	s, t := c.cell.system, c.cell.typ
	m := t.byName[in.method]
	if m == nil {
		return errs.New(errs.NotFound, "%s has no handler called %q", t.short, in.method)
	}
	if err := codec.Check(m.f.Type().Out(0)); err != nil && !in.tell { // before the handler has any effect
		return err
	}
	request := reflect.New(m.f.Type().In(2))
	err := s.decode(in.from.request, request.Interface())
	if in.from.request = nil; err != nil {
		return err
	}
	results := m.f.Call([]reflect.Value{reflect.ValueOf(state), reflect.ValueOf(c), request.Elem()})
	if err, failed := results[1].Interface().(error); failed || in.tell {
		return err
	}
	reply := reflect.New(results[0].Type())
	reply.Elem().Set(results[0])
	if in.from.reply, err = s.encode(reply.Interface()); len(in.from.reply) > maxCopied {
		in.from.link.awaitRoom()
	}
	return err
}

// awaitRoom holds up an actor whose large replies come faster than its caller reads them.
func (l *link) awaitRoom() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unsent > windowBytes && l.ended == nil {
		l.drained.Wait()
	}
}

// answer also gives the caller its room back, so a Tell is answered too.
func (in *incoming) answer(err error) {
	l, reply := in.from.link, in.from.reply
	if _, isEcho := err.(echo); isEcho {
		reply = []byte{1}
	} else if err != nil {
		reply = nil
	}
	head := errs.Encode(err)
	l.mu.Lock()
	unheard := l.ended != nil && in.tell && err != nil
	delete(l.calls, in.from.id)
	l.queue(replyFrame, in.from.id, head, reply)
	l.flushAndUnlock(len(l.calls) == 0 && err == nil && !in.tell)
	if unheard {
		l.system.logger.Warn("a message failed, and its sender is gone", "actor", in.to.name, "method", in.method, "error", err)
	}
}

func (l *link) takeRequest(id uint64, payload []byte) error {
	var q request
	if err := codec.Decode(payload, &q, nil); err != nil {
		return err
	}
	in := l.newIncoming(id)
	end := func(a answer, err error) {
		if err == nil {
			in.from.reply, err = codec.Encode(&a)
		}
		in.finish(err)
	}
	a, rest, err := l.system.serve(&q, l)
	if rest == nil {
		end(a, err)
		return nil
	}
	if err = l.admit(in); err == nil && l.waiting.Load() >= maxWaiting {
		err = errs.New(errs.ResourceExhausted, "%d watches and other waits from this process have not ended", maxWaiting)
	}
	if err == nil {
		l.waiting.Add(1)
		if l.system.workers.spawn(func() { defer l.waiting.Add(-1); end(rest(in.serving())) }) {
			return nil
		}
	}
	end(a, cmp.Or(err, errClosed))
	return nil
}
