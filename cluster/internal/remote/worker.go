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
	host        uint64
	endpoint    *control.Endpoint
	memory      memory
	running     *goroutines // one goroutine for each client, and one that asks for collections

	mu       sync.Mutex
	clients  map[*control.Link]*clientState
	admitted uint64
}

// Serve takes over listener. The clients' tensors may have limit bytes between them.
// host is as in mesh.Config.Hosts.
func Serve(engine wiring.Engine, c *secure.Credentials, listener *secure.Listener, host uint64, limit int64) *Worker {
	w := &Worker{
		engine: engine, credentials: c, listener: listener, host: host, running: newGoroutines(),
		endpoint: control.New(engine.Rounds().System, c), clients: map[*control.Link]*clientState{},
	}
	w.memory.worker, w.memory.limit = w, limit
	w.endpoint.Publish(workerActor, (*router)(w))
	w.endpoint.Accept(listener)
	listener.Handle(secure.Bulk, w.accept)
	listener.Serve()
	return w
}

// A router takes each link's messages to the actor of its client.
type router Worker

func (r *router) Send(m messaging.Message) {
	w := (*Worker)(r)
	switch m := m.(type) {
	case *control.LinkEnded:
		w.mu.Lock()
		s := w.clients[m.Link]
		delete(w.clients, m.Link)
		w.mu.Unlock()
		if s != nil {
			s.running.stop(errs.New(errs.Unavailable, "the client is gone: %v", m.Err))
		}
	case *control.Message:
		s, err := w.clientOn(m.Link)
		if err != nil {
			m.Link.Close(err)
			return
		}
		s.pipe.heard.Store(true)
		s.actor.Send(m)
	}
}

func (w *Worker) clientOn(link *control.Link) (*clientState, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.clients[link]; s != nil {
		return s, nil
	}
	if len(w.clients) == maxClients {
		return nil, errs.New(errs.ResourceExhausted, "the worker already has %d clients", maxClients)
	}
	w.admitted++
	s, err := newClientState(w, link, w.admitted)
	if err != nil {
		return nil, err
	}
	if !w.running.spawn(s.run) {
		s.actor.Stop()
		return nil, errWorkerClosed
	}
	w.clients[link] = s
	return s, nil
}

func (w *Worker) allClients() []*clientState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.clients))
}

func (w *Worker) accept(c *secure.Conn, detail []byte) {
	at, ok := parseLabel(detail)
	all := w.allClients()
	switch i := slices.IndexFunc(all, func(s *clientState) bool { return s.teams.token == at.Token }); {
	case !ok || i < 0:
		c.Close()
	case at.Team != 0:
		all[i].teams.accept(all[i].running.ctx, at, c)
	default:
		all[i].serveTensors(c)
	}
}

// Memory returns how many bytes the clients' tensors count for.
func (w *Worker) Memory() int64 { return w.memory.inUse() }

// Close drops every client, frees the port and waits for all goroutines. Call it once.
func (w *Worker) Close() {
	w.running.stop(errWorkerClosed)
	for _, s := range w.allClients() {
		s.running.stop(errWorkerClosed)
	}
	w.listener.Close()
	w.running.wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	w.endpoint.Close(ctx)
}
