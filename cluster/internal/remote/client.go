package remote

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

// ErrClientClosed is what is left of a client's tasks once it has closed.
var ErrClientClosed = errs.New(errs.FailedPrecondition, "the cluster's client is closed")

// A Layout names this process and the tasks that it uses.
type Layout struct {
	Self, SelfAddr string            // SelfAddr may be empty
	Tasks          map[string]string // addresses, by name
}

// A Client gives an engine the devices of workers.
type Client struct {
	engine      wiring.Engine
	credentials *secure.Credentials
	heartbeat   time.Duration
	teams       *clientTeams
	running     *goroutines
	pacer       pacer
	ending      sync.WaitGroup // one for each task, until its goroutines have ended
	host        uint64
	updating    chan struct{} // held by Update or Reconnect, and for good by Close

	mu       sync.Mutex // never held while the devices are called
	tasks    map[string]*task
	layout   Layout
	listener *secure.Listener // nil until a team has a replica in this process
	self     peer
	lastTeam uint64
}

// NewClient returns a client with no tasks. host is as in mesh.Config.Hosts.
func NewClient(engine wiring.Engine, c *secure.Credentials, host uint64, heartbeat time.Duration) *Client {
	return &Client{
		engine: engine, credentials: c, heartbeat: heartbeat, running: newGoroutines(), updating: make(chan struct{}, 1),
		teams: newClientTeams(newToken(), c, engine.Rounds(), heartbeat), host: host,
	}
}

func newToken() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.BigEndian.Uint64(b[:])
}

func (c *Client) snapshot() map[string]*task {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tasks // which is replaced, never changed
}

// lose fails what the other tasks are doing with one that has ended.
func (c *Client) lose(lost *task, cause error) {
	for _, t := range c.snapshot() {
		if t != lost {
			t.forget(lost, cause)
		}
	}
	c.teams.forget(lost.token, cause)
}

// NewTeam is the dispatch.Cluster.
func (c *Client) NewTeam(ranks []dispatch.Task) (dispatch.Team, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var runs []run
	var tasks []*task
	for _, rank := range ranks {
		if t, ok := rank.(*task); ok && !slices.Contains(tasks, t) {
			if err := t.Err(); err != nil {
				return nil, err
			}
			tasks = append(tasks, t)
		}
	}
	if slices.Contains(ranks, nil) && c.listener == nil {
		if err := c.listen(tasks[0].addr); err != nil {
			return nil, err
		}
	}
	for i, rank := range ranks {
		switch t, remote := rank.(*task); {
		case i > 0 && rank == ranks[i-1]:
			runs[len(runs)-1].ranks++
		case remote:
			runs = append(runs, run{t.peer, 1})
		default:
			runs = append(runs, run{c.self, 1})
		}
	}
	c.lastTeam++
	team, err := c.teams.add(c.lastTeam, runs)
	if err != nil {
		return nil, err
	}
	for _, t := range tasks {
		if err := t.pipe.post(func(w *writer) { w.uint(teamRecord); w.uint(team.id); w.runs(runs) }); err != nil {
			return nil, err
		}
	}
	return team, nil
}

// listen lets workers reach this process's replicas: at its own address if it has
// one, or else on a free port of the interface that reaches a worker.
func (c *Client) listen(worker string) (err error) {
	ctx, cancel := peerwait.WithLimit(c.running.ctx, peerwait.ConnectLimit(0))
	defer cancel()
	host, port, _ := net.SplitHostPort(c.layout.SelfAddr)
	if c.layout.SelfAddr == "" {
		if host, err = secure.InterfaceTo(ctx, worker); err != nil {
			return err
		}
	}
	l, err := c.credentials.WithHeartbeatLimit(c.heartbeat).Listen(ctx, net.JoinHostPort(host, cmp.Or(port, "0")), c.engine.Logger())
	if err != nil {
		return errs.New(errs.Unavailable, "workers must reach this process's replicas: %w", err)
	}
	l.Handle(secure.Bulk, func(conn *secure.Conn, detail []byte) {
		if at, ok := parseLabel(detail); ok && at.Token == c.teams.token {
			c.teams.accept(c.running.ctx, at, conn)
		} else {
			conn.Close()
		}
	})
	l.Serve()
	c.listener, c.self = l, peer{net.JoinHostPort(host, strconv.Itoa(l.Addr().Port)), l.ID(), c.teams.token, c.host}
	return nil
}

// Close fails what is pending on the tasks, and waits for all goroutines. Call it once.
func (c *Client) Close(refusal error) {
	c.running.stop(refusal)
	c.updating <- struct{}{}
	c.engine.Devices().Detach(c)
	for _, t := range c.snapshot() {
		t.gone.Store(&refusal)
		t.end(errs.New(context.Canceled, "cancelled because the cluster's client closed"))
	}
	c.ending.Wait()
	c.running.wait()
	c.teams.close(refusal)
	if c.listener != nil {
		c.listener.Close()
	}
}
