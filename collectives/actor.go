package collectives

import (
	"context"
	"time"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// groupActor feeds the messages of messages.go to a machine, and carries out its decisions.
type groupActor struct {
	group   *Group
	machine round.Machine

	tickEvery time.Duration
	timer     *time.Timer // non-nil while a tick is on its way

	small       moves.Plan // for the rounds whose data the actor moves itself
	sparePasses chan *pass
}

func newGroupActor(g *Group, timeout time.Duration) *groupActor {
	return &groupActor{
		group:       g,
		tickEvery:   (timeout-1)/round.TicksPerTimeout + 1,
		sparePasses: make(chan *pass, maxSparePasses),
	}
}

func (a *groupActor) arrive(c *call) {
	if c.done != nil { // nobody polls for it, until it finishes
		c.unpolled = true
		a.group.noteSleeping(true)
	}
	a.machine.Arrive(&c.Call)
}

func (a *groupActor) snapshot() snapshot.Group {
	g, state := a.group, a.machine.Snapshot()
	state.Size, state.First, state.Local = g.size, g.ranks[0].id, len(g.ranks)
	state.Device, state.Replicas = g.device, g.replicas
	if g.network != nil {
		state.Links = g.network.Links()
	}
	return state
}

// awaitTick runs the one coarse timer, so that no call needs its own.
func (a *groupActor) awaitTick() {
	g := a.group
	g.busy.Add(1)
	a.timer = time.AfterFunc(a.tickEvery, func() {
		defer g.busy.Done()
		g.ref.Send(tickMessage{})
	})
}

func (a *groupActor) close(cause, refusal error) {
	a.machine.Close(cause, refusal)
	if a.timer != nil && a.timer.Stop() {
		a.group.busy.Done()
	}
}

// Finish and the methods below implement round.Effects and groups.Effects.
func (a *groupActor) Finish(c *round.Call, f *round.Failure) { ownerOf(c).finish(f) }

func (a *groupActor) Commit(calls []*round.Call, last *round.Call) {
	if reduceAtOnce(calls) {
		return
	}
	switch d := &definitions[calls[0].Kind]; {
	case d.commit != nil:
		d.commit(a, calls, last)
	case d.MovesData():
		a.Pass(&d.Collective, calls, last)
	default:
		for _, c := range calls {
			a.Finish(c, nil)
		}
	}
}

func (*groupActor) Collective(kind round.Kind) *moves.Collective {
	return &definitions[kind].Collective
}

func (*groupActor) Interrupt(holder any, cause error) {
	// A deadline reaches each context by its own timer, so that Err names it.
	if o := holder.(*openedScope); o.deadline.IsZero() || time.Until(o.deadline) > 0 {
		o.cancel(cause)
	}
}

func (*groupActor) Release(holder any) {
	if stop := holder.(*openedScope).stopWatching; stop != nil {
		stop()
	}
}

func (a *groupActor) FellBehind(rank int, cause error) {
	if g := a.group; g.observer != nil {
		g.observer.FellBehind(rank, g.processes(nil), cause)
	}
}

func (a *groupActor) Delegate(rc *round.Call, work func(context.Context)) {
	g, c := a.group, ownerOf(rc)
	g.busy.Add(1)
	if !c.hasWaiter() {
		g.background(func() { g.runDelegated(context.Background(), work) })
		return
	}
	c.delegated = work
	c.signal.Post(workDelegated)
}

func (g *Group) runDelegated(ctx context.Context, work func(context.Context)) {
	defer g.busy.Done()
	work(ctx)
}

// background runs f on a goroutine that Close waits for.
func (g *Group) background(f func()) {
	if !g.system.Go(f) {
		go f() // the system is closing; g.busy still covers it
	}
}
