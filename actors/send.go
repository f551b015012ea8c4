package actors

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/spin"
)

// A Future is a call that has been started.
type Future[Reply any] struct {
	call
	reply     Reply
	collector *collector[Reply] // unless a handler in this process sets the reply
}

// A collector makes a reply for the first to want it. It lies apart, since a local call's
// time goes by its size.
type collector[Reply any] struct {
	collect func() (Reply, error)
	once    sync.Once
	err     error
}

func (f *Future[Reply]) collectWith(collect func() (Reply, error)) {
	f.collector = &collector[Reply]{collect: collect}
}

// Wait returns the call's reply or its error, to any number of callers. If ctx ends first,
// Wait returns that error and the call goes on: it ends with the context that started it.
func (f *Future[Reply]) Wait(ctx context.Context) (reply Reply, err error) {
	switch {
	case f == nil || f.ctx == nil:
		return reply, errs.Invalid("the Future is nil or did not come from Start")
	case ctx == nil:
		return reply, errNoContext
	}
	if err := f.wait(ctx); err != nil {
		return reply, err
	}
	if c := f.collector; c != nil {
		c.once.Do(func() { f.reply, c.err = c.collect() })
		err = c.err
	}
	return f.reply, err
}

func failedFuture[Reply any](err error) *Future[Reply] {
	f := &Future[Reply]{call: call{ctx: context.Background()}}
	f.end(err)
	return f
}

// A message is a call with its types.
type message[A, Request, Reply any] struct {
	Future[Reply]
	handler func(*A, *Context, Request) (Reply, error)
	request Request
}

func (m *message[A, Request, Reply]) run(state any, c *Context) (err error) {
	m.reply, err = m.handler(state.(*A), c, m.request)
	return err
}

// newMessage finds the way to an actor. If there is none, the message has ended. encoded
// is where the messages of one call to many share their bytes.
func newMessage[A, Request, Reply any](ctx context.Context, to *address, handler func(*A, *Context, Request) (Reply, error), request Request, encoded *[]byte) *Future[Reply] {
	if err := to.check(); err != nil {
		return failedFuture[Reply](err)
	}
	method, err := to.typ.methodOf(handler)
	if err != nil {
		return failedFuture[Reply](err)
	}
	if ctx == nil {
		return failedFuture[Reply](errNoContext)
	}
	m := &message[A, Request, Reply]{handler: handler, request: request}
	c := &m.call
	c.ctx, c.to, c.method, c.work, c.weight = ctx, to, method, m, 1
	if o := to.system.observer; o != nil {
		c.began = o.Now()
	}
	var l *link
	if err = errs.FromContext(ctx); err == nil {
		c.context.cell, l, err = to.locate()
		c.context.call = c
	}
	if l != nil {
		if *encoded == nil {
			*encoded, err = to.system.encode(&m.request)
		}
		c.goBy(l, *encoded)
		m.collectWith(m.decodeReply)
	}
	if err != nil {
		c.end(err)
	}
	return &m.Future
}

// decodeReply runs on the caller's goroutine, since it may call the methods of a user's types.
func (f *Future[Reply]) decodeReply() (reply Reply, err error) {
	data := f.remote.reply
	f.remote.reply = nil
	if err := f.remote.link.system.decode(data, &reply); err != nil {
		if f.method != nil {
			err = f.explain(err)
		}
		return *new(Reply), err
	}
	return reply, nil
}

// reserve waits for room in the actor's mailbox. post or unreserve must follow.
func (c *call) reserve(ctx context.Context) error {
	if a := c.context.cell; a != nil {
		return a.reserve(ctx, c)
	}
	return c.remote.link.reserve(ctx, c)
}

// overbook is reserve, whether or not there is room.
func (c *call) overbook() {
	if a := c.context.cell; a != nil {
		a.overbook(c)
	} else {
		c.remote.link.overbook(c)
	}
}

func (c *call) unreserve() {
	if a := c.context.cell; a != nil {
		a.unreserve(c)
	} else {
		c.remote.link.unreserve(c)
	}
}

// post never waits for the actor. awaited says that the sender has nothing else to do.
func (c *call) post(awaited bool) {
	if a := c.context.cell; a != nil {
		a.post(c)
	} else {
		c.remote.link.post(c, awaited)
	}
}

// send reports whether the message is on its way. If not, it has ended.
func (c *call) send(ctx context.Context, awaited bool) bool {
	if c.isOver() {
		return false
	}
	if a := c.context.cell; a != nil && a.postIfRoom(c) {
		return true
	}
	if err := c.reserve(ctx); err != nil {
		c.end(err)
		return false
	}
	c.post(awaited)
	return true
}

// Call has the actor run handler, which is one of its methods, written as (*A).Name, and
// returns the reply. The handler's error comes back wrapped, and its panic as troupe.ErrInternal.
//
// When ctx ends, Call returns at once. A handler that is running sees its [Context] end, and
// one that has not begun is skipped.
func Call[A, Request, Reply any](ctx context.Context, to Ref[A], handler func(*A, *Context, Request) (Reply, error), request Request) (Reply, error) {
	var encoded []byte
	f := newMessage(ctx, to.address, handler, request, &encoded)
	if f.send(ctx, true) && f.remote == nil {
		spin.HandOver()
	}
	return f.Wait(f.ctx)
}

// Start is [Call] without the wait for the reply. It waits only while the mailbox is full.
// ctx is the call's, and must last until that has ended.
func Start[A, Request, Reply any](ctx context.Context, to Ref[A], handler func(*A, *Context, Request) (Reply, error), request Request) *Future[Reply] {
	var encoded []byte
	f := newMessage(ctx, to.address, handler, request, &encoded)
	if f.send(ctx, false) && f.remote != nil {
		f.followContext()
	}
	return f
}

// Tell sends a message whose reply nobody wants. ctx bounds only the wait for room in the
// mailbox, and does not reach the handler. A failure after Tell has returned shows in the
// engine's log and metrics.
func Tell[A, Request, Reply any](ctx context.Context, to Ref[A], handler func(*A, *Context, Request) (Reply, error), request Request) error {
	if err := checkContext(ctx); err != nil {
		return err
	}
	// With ctx's values, an actor that keeps telling itself would keep every earlier call alive.
	detached := context.Background()
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		detached = trace.ContextWithSpanContext(detached, span)
	}
	var encoded []byte
	f := newMessage(detached, to.address, handler, request, &encoded)
	if f.tell = true; !f.send(ctx, false) {
		return f.err
	}
	return nil
}
