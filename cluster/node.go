package cluster

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// ErrExpelled is a collectives.ErrPeerLost which says that the job has dropped
// this process, as after it was frozen or cut off. To take part again, close
// the node and Join as a newcomer.
var ErrExpelled = membership.ErrExpelled

var (
	errNoNode      = errs.Invalid("the node is nil or did not come from Join")
	errNodeClosing = errs.New(context.Canceled, "cancelled because the node closed")
	errNodeClosed  = errs.New(errs.FailedPrecondition, "the node is closed")
)

// closeLimit is how long Close waits for other processes, when no data is on its way to them.
const closeLimit = time.Second

// A Node is one process's part in a job.
type Node struct {
	engine              wiring.Engine
	credentials         *secure.Credentials
	unreachable         string // during Join, why the rendezvous may be out of the others' reach
	rendezvous          string // where process 0 is reached, if it keeps the membership
	started             time.Time
	self                membership.Process // set before the actor starts
	rolling             bool
	log                 *slog.Logger
	longWaits, refusals *observe.Throttle
	unserved            *observe.Throttle
	history             *history

	heartbeatLimit time.Duration
	arrivalCheck   time.Duration
	limits         round.Limits
	exitGrace      time.Duration // defaultExitGrace, except in tests
	waitLimit      time.Duration // defaultWait, except in tests

	starting sync.Mutex // held while the next six are set
	forget   func()
	hide     func()
	listener *secure.Listener
	actors   *actorNetwork // nil unless Config.Actors is set
	actor    messaging.Ref
	keeper   keeper.Conn

	open      context.Context // until Close begins
	stopOpen  context.CancelCauseFunc
	alive     context.Context // until Close has stopped the actor
	stopAlive context.CancelFunc
	ticker    sync.WaitGroup
	retiring  sync.WaitGroup // the finishing and closing of superseded generations
	closeOnce sync.Once

	current    atomic.Pointer[generation] // the last that Join or Regroup returned; in a rolling job, the newest
	progress   atomic.Pointer[progress]
	leaseEnd   atomic.Int64
	regrouping atomic.Bool
	draining   atomic.Bool
	hasHeld    atomic.Bool
	status     chan status

	// The actor's alone.
	member *membership.Member
	early  []arrival
	asks   map[membership.Ballot][]chan<- verdict
}

// progress is how far the membership has come. Only the actor replaces it.
type progress struct {
	latest     *generation
	open       []*generation // oldest first
	takenOut   bool          // of all that the keeper has open
	ended      error         // why no generation will follow
	superseded chan struct{}
}

func (p *progress) drained() bool { return p.takenOut && len(p.open) == 0 }

func (p *progress) find(number int) *generation {
	for _, g := range p.open {
		if g.view.Generation == number {
			return g
		}
	}
	return nil
}

func newNode(engine wiring.Engine, credentials *secure.Credentials) *Node {
	n := &Node{
		engine: engine, credentials: credentials, started: time.Now(),
		exitGrace: defaultExitGrace, waitLimit: defaultWait, longWaits: observe.NewThrottle(), refusals: observe.NewThrottle(),
		unserved: observe.NewThrottle(), history: newHistory(),
		status: make(chan status, 1), asks: map[membership.Ballot][]chan<- verdict{},
	}
	n.open, n.stopOpen = context.WithCancelCause(context.Background())
	n.alive, n.stopAlive = context.WithCancel(context.Background())
	n.progress.Store(&progress{superseded: make(chan struct{})})
	return n
}

func (n *Node) usable() bool       { return n != nil && n.engine != nil }
func (n *Node) now() time.Duration { return time.Since(n.started) }

// tell has the actor run f.
func (n *Node) tell(f func()) { n.actor.Send(keeper.Callback(f)) }

// call also waits for that, unless Close has finished with the actor.
func (n *Node) call(f func()) {
	done := make(chan struct{})
	n.tell(func() {
		defer close(done)
		f()
	})
	select {
	case <-done:
	case <-n.alive.Done():
	}
}

// Rank returns this process's rank, or the first of them if it holds several,
// in the generation that Join or Regroup last gave it.
//
// In a rolling job Rank, Ranks, Run, Stream and Membership are about the newest
// generation, and do not keep it open. Use [Node.Hold] there.
func (n *Node) Rank() *collectives.Rank {
	if !n.usable() {
		return nil
	}
	return n.current.Load().rank()
}

// Ranks returns all [Config.Local] ranks that this process holds, for callers with
// goroutines of their own. A round needs every one of them.
func (n *Node) Ranks() []*collectives.Rank {
	if !n.usable() {
		return nil
	}
	return n.current.Load().ranks()
}

// Run calls f once for each rank that this process holds, as a Group's Run
// does. Every process calls it: their n-th Runs are one.
func (n *Node) Run(ctx context.Context, f func(ctx context.Context, r *collectives.Rank) error) error {
	if !n.usable() {
		return errNoNode
	}
	return n.current.Load().group.Run(ctx, f)
}

// Close fails this process's pending calls, says goodbye, and frees the port.
// Closing twice is harmless.
//
// It fails no round that this process has finished: while data of such a round is
// on its way, Close waits for it to arrive. That ends after a minute, or once the
// receiver has taken nothing for [Config.HeartbeatLimit]. With no data on its way,
// Close waits 1 s at most for the others to hear the goodbye.
func (n *Node) Close() error {
	if !n.usable() {
		return errNoNode
	}
	n.close(errNodeClosing, errNodeClosed)
	return nil
}

func (n *Node) close(cause, refusal error) {
	n.closeOnce.Do(func() {
		n.stopOpen(cause)
		n.starting.Lock()
		defer n.starting.Unlock()
		n.actors.close()
		if n.keeper != nil {
			began := time.Now()
			n.sayGoodbye(cause, refusal)
			ctx, cancel := context.WithTimeout(context.Background(), closeLimit-min(time.Since(began), flushLimit))
			defer cancel()
			n.keeper.Close(ctx)
		}
		if n.listener != nil {
			n.listener.Close() // after the goodbye, or a closed port would be taken for a crash
		}
		if n.actor != nil {
			n.call(n.dropEarly)
			n.actor.Stop()
		}
		n.stopAlive()
		n.ticker.Wait()
		n.retiring.Wait()
		if n.hide != nil {
			n.hide()
		}
		if n.forget != nil {
			n.forget()
		}
	})
}

func (n *Node) sayGoodbye(cause, refusal error) {
	n.call(n.member.Close)
	open := n.progress.Load().open
	var closing sync.WaitGroup // all at once, since each may wait for a frozen peer
	for _, g := range open {
		closing.Go(func() { g.close(context.Background(), cause, refusal) })
	}
	closing.Wait()
	farewells := map[int][]byte{}
	for _, g := range open {
		farewells[g.view.Generation] = g.farewell
	}
	n.call(func() { n.member.Goodbye(farewells, refusal) })
}
