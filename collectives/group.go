package collectives

import (
	"cmp"
	"runtime"
	"sync"

	"github.com/troupe-engine/troupe/internal/actorapi"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/round"
	"github.com/troupe-engine/troupe/internal/roundapi"
)

const maxGroupSize = 1 << 16

// A Group is a fixed set of ranks, and the actor that decides their rounds.
// It is safe for concurrent use.
type Group struct {
	system actorapi.System
	ref    actorapi.Ref
	ranks  []Rank
	cores  int
	timed  bool // calls with no deadline get the group's timeout

	spareCalls sync.Pool
	busy       sync.WaitGroup // passes and the timer, which Close waits for
	closeOnce  sync.Once
	onClose    func()
}

func newGroup(cfg roundapi.Config) (*Group, error) {
	if cfg.Size < 1 || cfg.Size > maxGroupSize {
		return nil, errs.Invalid("a group of %d ranks: the size must be between 1 and %d", cfg.Size, maxGroupSize)
	}
	g := &Group{system: cfg.System, cores: runtime.GOMAXPROCS(0), timed: cfg.Timeout > 0, onClose: cfg.OnClose}
	scope := round.NewScope(cfg.Size)
	g.ranks = make([]Rank, cfg.Size)
	for i := range g.ranks {
		g.ranks[i] = Rank{group: g, scope: scope, id: i, size: cfg.Size, cache: new(callCache)}
	}

	a := newGroupActor(g, cfg.Timeout)
	a.machine = round.NewTable(a, cmp.Or(cfg.ScopeLimit, roundapi.DefaultScopeLimit))
	var err error
	if g.ref, err = cfg.System.Spawn("group", a.receive); err != nil {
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
	return len(g.ranks)
}

// Rank returns rank i, for callers with goroutines of their own. Its rounds are
// apart from those of any Run. If there is no such rank, calls on the result fail.
func (g *Group) Rank(i int) *Rank {
	switch {
	case !g.usable():
		return &Rank{id: i, problem: errNoGroup}
	case i < 0 || i >= len(g.ranks):
		return &Rank{id: i, size: len(g.ranks), problem: errs.Invalid("there is no rank %d in a group of %d", i, len(g.ranks))}
	}
	return &g.ranks[i]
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
		closed := make(chan struct{})
		g.ref.Send(&command{
			run:    func(a *groupActor) { a.close(cause, refusal); close(closed) },
			failed: func(error) { close(closed) },
		})
		<-closed
		g.busy.Wait()
		g.ref.Stop()
		if g.onClose != nil {
			g.onClose()
		}
	})
}

// tell sends the machine an event that needs no answer.
func (g *Group) tell(event func(round.Machine)) {
	g.ref.Send(&command{run: func(a *groupActor) { event(a.machine) }})
}
