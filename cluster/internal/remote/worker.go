package remote

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/control"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

const (
	maxClients = 1024
	// helloLimit is the heartbeat limit of a client that has not said its own.
	helloLimit = 10 * time.Second
)

var errWorkerClosed = errs.New(errs.Unavailable, "the worker has stopped")

// A Worker serves an engine's devices to clients.
type Worker struct {
	engine      wiring.Engine
	credentials *secure.Credentials
	listener    *secure.Listener
	endpoint    *control.Endpoint
	memory      memory
	crew        *crew // one goroutine for each session, and one that asks for collections

	mu       sync.Mutex
	sessions map[*control.Link]*session
	admitted uint64
}

// Serve takes over listener. The clients' tensors may have limit bytes between them.
func Serve(engine wiring.Engine, c *secure.Credentials, listener *secure.Listener, limit int64) *Worker {
	w := &Worker{
		engine: engine, credentials: c, listener: listener, crew: newCrew(),
		endpoint: control.New(engine.Rounds().System, c), sessions: map[*control.Link]*session{},
	}
	w.memory.worker, w.memory.limit = w, limit
	w.endpoint.Publish(workerActor, (*porter)(w))
	w.endpoint.Accept(listener)
	listener.Handle(secure.Bulk, w.accept)
	listener.Serve()
	return w
}

// A porter takes each link's messages to the actor of its session.
type porter Worker

func (p *porter) Send(m messaging.Message) {
	w := (*Worker)(p)
	switch m := m.(type) {
	case *control.Hangup:
		w.mu.Lock()
		s := w.sessions[m.Link]
		delete(w.sessions, m.Link)
		w.mu.Unlock()
		if s != nil {
			s.crew.dismiss(errs.New(errs.Unavailable, "the client is gone: %v", m.Err))
		}
	case *control.Letter:
		s, err := w.sessionOf(m.Link)
		if err != nil {
			m.Link.Close(err)
			return
		}
		s.pipe.heard.Store(true)
		s.actor.Send(m)
	}
}

func (w *Worker) sessionOf(link *control.Link) (*session, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.sessions[link]; s != nil {
		return s, nil
	}
	if len(w.sessions) == maxClients {
		return nil, errs.New(errs.ResourceExhausted, "the worker already has %d clients", maxClients)
	}
	w.admitted++
	s, err := newSession(w, link, w.admitted)
	if err != nil {
		return nil, err
	}
	if !w.crew.spawn(s.live) {
		s.actor.Stop()
		return nil, errWorkerClosed
	}
	w.sessions[link] = s
	return s, nil
}

func (w *Worker) allSessions() []*session {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.sessions))
}

func (w *Worker) accept(c *secure.Conn, detail []byte) {
	at, ok := parseLabel(detail)
	all := w.allSessions()
	switch i := slices.IndexFunc(all, func(s *session) bool { return s.league.token == at.Token }); {
	case !ok || i < 0:
		c.Close()
	case at.Team != 0:
		all[i].league.accept(all[i].crew.ctx, at, c)
	default:
		all[i].serveTensors(c)
	}
}

// Memory returns how many bytes the clients' tensors count for.
func (w *Worker) Memory() int64 { return w.memory.inUse() }

// Close ends every session, frees the port and waits for all goroutines. Call it once.
func (w *Worker) Close() {
	w.crew.dismiss(errWorkerClosed)
	for _, s := range w.allSessions() {
		s.crew.dismiss(errWorkerClosed)
	}
	w.listener.Close()
	w.crew.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	w.endpoint.Close(ctx)
}
