package collectives

import (
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
)

// These are the messages that a group's actor receives, with *call, by which a rank
// arrives at a round, and groups.Inspection.
type (
	// sendReceiveMessage is the arrival of a receive and of its send.
	sendReceiveMessage call
	// cancelMessage withdraws a call whose context has ended.
	cancelMessage struct {
		noReply
		call  *call
		cause error
	}
	// cutOffMessage says that the root of a quorum has waited long enough for all.
	cutOffMessage struct {
		noReply
		call *call
	}
	// leaveMessage says that a rank makes no more calls in a scope.
	leaveMessage struct {
		noReply
		scope any
		rank  int
		cause error
	}
	// tickMessage moves on the clock of the group's timeout.
	tickMessage struct{ noReply }
	// closeMessage fails the waiting calls with cause, and later ones with refusal.
	closeMessage struct {
		acknowledged
		cause, refusal error
	}
	// flushMessage does nothing. Its sender learns that earlier messages have been handled.
	flushMessage struct{ acknowledged }
	// networkMessage is an event that the group's network has for its own machine,
	// such as a message from another process, or the loss of one.
	networkMessage func()

	// abortScopeMessage fails the rounds of a parallel device's op.
	abortScopeMessage struct {
		abort
		scope any
		rank  int
	}
	// startKeyedMessage is the arrival of a replica at a round across processes.
	startKeyedMessage struct {
		*call
		round *keyedRound
	}
	// abortKeyedMessage fails such a round.
	abortKeyedMessage struct {
		abort
		round *keyedRound
	}
	// leaveSeriesMessage says that this process will start no more of a series' rounds.
	leaveSeriesMessage struct {
		noReply
		scopes *seriesScopes
		place  groups.Place
	}
)

func (a *groupActor) receive(m messaging.Message) {
	if c, ok := m.(*call); ok { // by far the commonest
		a.arrive(c)
	} else {
		a.receiveOther(m)
	}
	if a.timer == nil && a.machine.NeedsTick() {
		a.awaitTick()
	}
}

func (a *groupActor) receiveOther(m messaging.Message) {
	switch m := m.(type) {
	case *sendReceiveMessage:
		a.arrive(m.send)
		a.arrive((*call)(m))
	case networkMessage:
		m()
	case *cancelMessage:
		a.machine.Cancel(&m.call.Call, m.cause)
	case *cutOffMessage:
		a.machine.CutOff(&m.call.Call)
	case *leaveMessage:
		a.machine.Leave(m.scope, m.rank, m.cause)
	case tickMessage:
		a.timer = nil
		a.machine.Tick()
	case *closeMessage:
		a.close(m.cause, m.refusal)
		close(m.acknowledged)
	case flushMessage:
		close(m.acknowledged)
	case *abortScopeMessage:
		if f := a.machine.Abort(m.scope, m.rank, m.cause); f != nil {
			m.done(newRoundError(f.Kind, "", f))
		} else {
			m.done(m.cause)
		}
	case *startKeyedMessage:
		m.round.start(a, m.call)
	case *abortKeyedMessage:
		m.round.abort(a, m.cause, m.done)
	case *leaveSeriesMessage:
		m.scopes.leave(a.machine, m.place)
	case groups.Inspection:
		m <- a.snapshot()
	}
}

// groupRoute is the route of every message but an inspection. None can be refused
// for lack of room, since a refused call would lose its turn; the machine bounds
// the calls that wait.
var groupRoute = messaging.Route{Short: true, Exempt: true}

func (networkMessage) Route() messaging.Route { return groupRoute }
func (networkMessage) Fail(error)             {}

func (*sendReceiveMessage) Route() messaging.Route { return groupRoute }

func (m *sendReceiveMessage) Fail(err error) {
	m.send.Fail(err)
	(*call)(m).Fail(err)
}

// noReply is part of a message that may be dropped once the actor has stopped.
type noReply struct{}

func (noReply) Route() messaging.Route { return groupRoute }
func (noReply) Fail(error)             {}

// acknowledged is closed once its message has been handled, or never will be.
type acknowledged chan struct{}

func (acknowledged) Route() messaging.Route { return groupRoute }
func (done acknowledged) Fail(error)        { close(done) }

// abort is part of the messages that groups.Scope.Abort sends.
type abort struct {
	cause error
	done  func(error)
}

func (*abort) Route() messaging.Route { return groupRoute }
func (m *abort) Fail(error)           { m.done(m.cause) }
