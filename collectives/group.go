package collectives

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

const maxGroupSize = 1 << 16

// A Group is a fixed set of ranks, and the actor that decides their rounds.
// It is safe for concurrent use.
type Group struct {
	system    messaging.System
	ref       messaging.Ref
	size      int
	ranks     []Rank             // those in this process
	network   groups.Network     // nil if that is all of them
	processOf func(rank int) int // nil unless the processes have numbers
	cores     int
	timed     bool // calls with no deadline get the group's timeout

	observer *observe.Observer // may be nil
	device   string            // with replicas, as in groups.Config
	replicas []string

	spareCalls sync.Pool
	busy       sync.WaitGroup        // passes and the timer, which Close waits for
	refusal    atomic.Pointer[error] // of calls after Close
	closeOnce  sync.Once
	onClose    func()
}

func newGroup(cfg groups.Config) (*Group, error) {
	if cfg.Size < 1 || cfg.Size > maxGroupSize {
		return nil, errs.Invalid("a group of %d ranks: the size must be between 1 and %d", cfg.Size, maxGroupSize)
	}
	g := &Group{system: cfg.System, size: cfg.Size, cores: runtime.GOMAXPROCS(0), timed: cfg.Timeout > 0, onClose: cfg.OnClose}
	g.observer, g.device, g.replicas = cfg.Observer, cfg.Device, cfg.Replicas
	a := newGroupActor(g, cfg.Timeout)
	var scope any
	first, local := 0, cfg.Size
	if remote := cfg.Remote; remote != nil {
		g.network, g.processOf, first, local = remote.Network, remote.ProcessOf, remote.First, remote.Local
		a.machine, scope = g.network.Start(a)
	} else {
		a.machine, scope = round.NewTable(a, round.LimitsFor(cmp.Or(cfg.ScopeLimit, groups.DefaultScopeLimit))), round.NewScope(cfg.Size)
	}
	g.ranks = make([]Rank, local)
	for i := range g.ranks {
		g.ranks[i] = Rank{group: g, scope: scope, id: first + i, size: cfg.Size, cache: new(callCache)}
	}

	var err error
	if g.ref, err = cfg.System.Spawn(groups.ActorName, a.receive); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *Group) usable() bool { return g != nil && g.ref != nil }

// Size returns the number of ranks.
func (g *Group) Size() int {
	if !g.usable() {
		return 0
	}
	return g.size
}

// Rank returns rank i, for callers with goroutines of their own. Its rounds are
// apart from those of any Run. If there is no such rank, calls on the result fail.
func (g *Group) Rank(i int) *Rank {
	if !g.usable() {
		return &Rank{id: i, problem: errNoGroup}
	}
	switch first := g.ranks[0].id; {
	case i < 0 || i >= g.size:
		return &Rank{id: i, size: g.size, problem: errs.Invalid("there is no rank %d in a group of %d", i, g.size)}
	case i < first || i >= first+len(g.ranks):
		return &Rank{id: i, size: g.size, problem: errs.Invalid("rank %d is in another process", i)}
	default:
		return &g.ranks[i-first]
	}
}

// Close fails the calls that wait with context.Canceled, cancels every Run and
// Scope, and waits for the rounds that have committed. Later calls are a failed
// precondition. Closing twice is harmless, and so is not closing: the engine's
// Close closes its groups.
func (g *Group) Close() error {
	if !g.usable() {
		return errNoGroup
	}
	g.close(errGroupClosing, errGroupClosed)
	return nil
}

func (g *Group) close(cause, refusal error) {
	g.closeOnce.Do(func() {
		g.refusal.Store(&refusal)
		closed := make(acknowledged)
		g.ref.Send(&closeMessage{closed, cause, refusal})
		<-closed
		g.busy.Wait()
		g.flush() // delegated work ends its call by a message
		g.ref.Stop()
		for i := range g.ranks {
			g.ranks[i].cache.empty()
		}
		if g.onClose != nil {
			g.onClose()
		}
	})
}

// flush returns once the actor has handled the messages sent so far, or has stopped.
func (g *Group) flush() {
	done := make(acknowledged)
	g.ref.Send(flushMessage{done})
	<-done
}
