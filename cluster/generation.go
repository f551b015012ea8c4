package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/keeper"
	"github.com/troupe-engine/troupe/cluster/internal/mesh"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
)

const (
	// flushLimit is the part of closeLimit that the rounds get, when no data is on its way.
	flushLimit = 700 * time.Millisecond
	// deliveryLimit is the most that they get when some is.
	deliveryLimit = time.Minute
)

// A generation is one membership and its rounds.
type generation struct {
	view      *membership.View
	self      int
	mesh      *mesh.Mesh
	group     *collectives.Group
	listed    []Member // by process, as they began
	fates     []fate   // by process
	public    Generation
	newcomers atomic.Int32
	streams   atomic.Int64 // made so far
	advanced  atomic.Bool  // a CheckNewcomers has returned nil
	left      bool         // Regroup has asked for the next; only Regroup touches it

	anyDeparted chan struct{} // closed with the first of the fates

	// In a rolling job.
	holds       atomic.Int64 // one for each Hold, and one more until it is superseded
	unretired   context.Context
	markRetired context.CancelCauseFunc

	closeOnce sync.Once
	farewell  []byte
}

// A fate is what has become of one process in a generation.
type fate struct {
	departed chan struct{}
	lost     atomic.Bool // set before departed is closed, or when a loss follows a farewell
}

func (n *Node) newGeneration(view *membership.View, self int) (*generation, error) {
	g := &generation{view: view, self: self, fates: make([]fate, len(view.Places)), anyDeparted: make(chan struct{})}
	g.public.g = g
	g.holds.Store(1)
	g.unretired, g.markRetired = context.WithCancelCause(context.Background())
	numbers := make([]int, len(view.Places))
	ranks, hosts := make([]int, len(view.Places)), make([]uint64, len(view.Places))
	for i, p := range view.Places {
		ranks[i], hosts[i] = p.Local, p.Host
		g.listed = append(g.listed, memberAt(p, MemberPresent))
		numbers[i], g.fates[i].departed = p.Rank, make(chan struct{})
	}
	rounds := n.engine.Rounds()
	var err error
	g.mesh, err = mesh.New(mesh.Config{
		System: rounds.System, Observer: rounds.Observer, Timeout: rounds.Timeout, ScopeLimit: rounds.ScopeLimit,
		Ranks: ranks, Hosts: hosts, Self: self, Admit: n.admit, ArrivalCheck: n.arrivalCheck, Limits: n.limits,
		Processes: numbers, Describe: func(process int) string { return view.Places[process].String() },
		Impatient:    n.rolling,
		SilenceLimit: n.heartbeatLimit,
		Patience:     mesh.Patience{Owed: n.heartbeatLimit, Other: flushLimit},
		Dial:         func(ctx context.Context, process int) (mesh.Conn, error) { return n.dial(ctx, g, process) },
		Suspect: func(process int, why error) {
			n.tell(func() { n.member.Suspect(n.now(), view.Generation, process, why) })
		},
		Decide: func(ctx context.Context, b mesh.Ballot, commit bool) (bool, error) {
			return n.decide(ctx, membership.Ballot{Generation: view.Generation, Origin: b.Origin, Serial: b.Serial}, commit)
		},
	})
	if err != nil {
		return nil, err
	}
	g.group = g.mesh.Public()
	return g, nil
}

func (g *generation) rank() *collectives.Rank {
	return g.group.Rank(g.view.Places[g.self].First)
}

func (g *generation) ranks() []*collectives.Rank {
	place := g.view.Places[g.self]
	ranks := make([]*collectives.Rank, place.Local)
	for i := range ranks {
		ranks[i] = g.group.Rank(place.First + i)
	}
	return ranks
}

// departed is closed once the keeper has said that a process has left g, or is lost.
func (g *generation) departed(process int) <-chan struct{} { return g.fates[process].departed }

// depart runs on the actor.
func (g *generation) depart(process int, lost bool) {
	if lost {
		g.fates[process].lost.Store(true)
	}
	for _, departed := range []chan struct{}{g.fates[process].departed, g.anyDeparted} {
		select {
		case <-departed:
		default:
			close(departed)
		}
	}
}

// close ends the generation's rounds. The end of ctx shortens the wait for the peers,
// which still get flushLimit to hear the goodbye.
func (g *generation) close(ctx context.Context, cause, refusal error) (farewell []byte) {
	g.closeOnce.Do(func() {
		waiting, cancel := context.WithTimeout(context.Background(), deliveryLimit)
		defer cancel()
		defer context.AfterFunc(ctx, func() {
			keeper.Sleep(waiting, flushLimit)
			cancel()
		})()
		g.farewell = g.mesh.Close(waiting, cause, refusal)
	})
	return g.farewell
}

var errLapsed = fmt.Errorf("%w: its lease has lapsed", ErrExpelled)

// checkLease reads the clock itself: a process that has just thawed may start a round
// before its actor has run.
func (n *Node) checkLease() error {
	if end := time.Duration(n.leaseEnd.Load()); end != membership.Forever && n.now() >= end {
		return errLapsed
	}
	return nil
}

// admit holds up the rounds' actor while a process that has thawed asks for a new lease.
func (n *Node) admit() error {
	if n.checkLease() == nil {
		return nil
	}
	for late := time.After(membership.AnswerLimit(n.heartbeatLimit)); ; {
		p := n.progress.Load()
		if err := n.checkLease(); err == nil || p.ended != nil || n.leaseEnd.Load() == 0 {
			return err
		}
		select {
		case <-p.superseded:
		case <-n.open.Done():
			return errLapsed
		case <-late:
			return n.checkLease()
		}
	}
}

type verdict struct {
	commit bool
	err    error
}

func (n *Node) decide(ctx context.Context, b membership.Ballot, commit bool) (bool, error) {
	answer := make(chan verdict, 1)
	n.tell(func() {
		n.asks[b] = append(n.asks[b], answer)
		n.member.Decide(b, commit)
	})
	select {
	case v := <-answer:
		return v.commit, v.err
	case <-ctx.Done():
		return false, errs.FromContext(ctx)
	case <-n.alive.Done():
		return false, errNodeClosed
	}
}
