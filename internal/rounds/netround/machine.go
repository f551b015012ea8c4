package netround

import (
	"cmp"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/ring"
	"github.com/troupe-engine/troupe/internal/rounds/board"
	"github.com/troupe-engine/troupe/internal/rounds/moves"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/rounds/smallmap"
)

// A World carries out a Machine's decisions. Its methods must not block, nor
// call the machine.
type World interface {
	// Finish ends a call, with a failure or with nil, as in round.Effects.
	Finish(c *round.Call, f *round.Failure)
	// Interrupt cancels the context of the scope that a call with that Holder was admitted to.
	Interrupt(holder any, cause error)
	// Release says that the scope that such a call began has ended.
	Release(holder any)
	// FellBehind says that a rank has been left out of a scope for being slow.
	FellBehind(rank int, cause error)

	// Collective returns how a kind of round moves its data. It is never nil.
	Collective(kind round.Kind) *moves.Collective
	// Admit returns why this process may start no round, or nil.
	Admit() error
	// Send takes m to another process. m and its bytes are lent.
	Send(m *Message)
	// Hurry sends what waits to go to a rank of another process, because it CanWait.
	Hurry(rank int)
	// Backlog returns how many bytes wait to be sent to a rank of another process.
	Backlog(rank int) int
	// After calls wake as it would call the machine, once d has passed. stop
	// says that wake is no longer needed.
	After(d time.Duration, wake func()) (stop func())

	// Expect says that a call has begun, and that peers may address the stages
	// of a Job to its serial.
	Expect(serial uint64)
	// Forget says that the call is about to finish.
	Forget(serial uint64)
	// Await names a rank whose message a call needs next.
	Await(rank int)
	// Segment returns the length of segment that suits the links to some ranks, from
	// moves.SegmentBytes to moves.MaxSegmentBytes. It is asked only for a larger buffer.
	Segment(ranks []int) int
	// Move runs a job off the machine's goroutine, and then calls Moved.
	Move(job *moves.Job)
	// Halt asks for a job to end early.
	Halt(serial uint64)
	// Pass moves the data of a round whose calls, which are by seat and lent, are all
	// in this process, and finishes them. The machine has let go of them. last may be nil.
	Pass(collective *moves.Collective, calls []*round.Call, last *round.Call)
	// Boards returns the shared memory of a rank's process, which may be this one. It has
	// no boards until it is mapped here, which asking sets about. Then it never changes.
	Boards(rank int) board.Memory
}

// Config describes the part of a group that a Machine decides for.
type Config struct {
	Ranks []int // how many consecutive ranks each process holds
	Self  int   // this process, as an index into Ranks
	// Hosts is by process, or nil. Those with the same number, other than 0, expect to
	// share memory. All processes must have the same list.
	Hosts  []uint64
	Limits round.Limits
	// BoardsFrom is the least data that goes by boards and not inline. 0 means the default.
	BoardsFrom int
	// ArrivalCheck is how long a rank that gives up spends on finding out who is missing.
	// 0 means the default.
	ArrivalCheck time.Duration
}

// A Machine is a round.Machine for the ranks of one process.
type Machine struct {
	Config
	size        int
	first, held int   // this process holds so many ranks, from first on
	firsts      []int // each process's first rank
	world       World
	everyone    []int
	layoutOfAll layout
	endpoints   []*endpoint
	root        ProcessScope
	local       ring.Queue[*Message] // between this process's ranks

	live    smallmap.Map[uint64, *exchange] // those with a call, by serial
	serial  uint64
	runs    uint64
	counted int // Runs and Opens, against the limit
	accepts int
	timed   int
	ticks   uint64

	newWaiters, oldWaiters []waiter // the old ones ask at the next turn of the timer

	boards board.Pool
	blocks map[uint64]*block // those that wait for calls, by their first call's serial

	outgoing    Message // the step that is being sent
	spareRounds []*exchange

	work work

	absent       []*departure  // ranks whose process is lost or has closed
	silent       map[int]error // ranks from which no more messages can come
	refusal      *round.Failure
	farewell     []*Message
	sentFailures ring.Queue[sentFailure]
}

// An endpoint is one rank of this process.
type endpoint struct {
	*Machine
	rank         int
	scopes       smallmap.Map[scopeID, *scope]
	entered      int // how many of them this rank has been in
	inlineBytes  int // bytes sent ahead, in rounds that are still open
	payloadBytes int // bytes of payload, in scopes that it has opened and not left

	lastOpened map[int]uint64           // the serial of each opener's latest invitation
	abandoned  map[int]*abandonedScopes // by opener
	lingering  map[int]*abandonedScopes // its own, by member
	leaves     ring.Queue[leaving]      // its latest from opened scopes

	failedSplits ring.Queue[*failedSplit] // its latest
}

// A ProcessScope is the handle of a scope that all of a process's ranks enter together.
type ProcessScope struct{ scopes []*scope }

// New returns the machine for one process.
func New(cfg Config, world World) *Machine {
	m := &Machine{Config: cfg, world: world, silent: map[int]error{}, blocks: map[uint64]*block{}}
	m.BoardsFrom = cmp.Or(cfg.BoardsFrom, defaultBoardsFrom)
	m.ArrivalCheck = cmp.Or(cfg.ArrivalCheck, defaultArrivalCheck)
	for _, ranks := range cfg.Ranks {
		m.firsts, m.size = append(m.firsts, m.size), m.size+ranks
	}
	m.first, m.held, m.everyone = m.firsts[cfg.Self], cfg.Ranks[cfg.Self], make([]int, m.size)
	for rank := range m.everyone {
		m.everyone[rank] = rank
	}
	m.layoutOfAll = m.findLayout(m.everyone)
	for i := range m.held {
		m.endpoints = append(m.endpoints, &endpoint{Machine: m, rank: m.first + i})
	}
	m.enterAll(&m.root, scopeID{kind: rootScope})
	return m
}

// Root returns the handle of the group's own scope.
func (m *Machine) Root() *ProcessScope { return &m.root }

// Bind makes handle stand for the scope of each process's n-th bound stream.
func (m *Machine) Bind(handle *ProcessScope, n uint64) {
	m.enterAll(handle, scopeID{kind: streamScope, serial: n})
}

func (m *Machine) enterAll(handle *ProcessScope, id scopeID) {
	for _, e := range m.endpoints {
		s := e.scope(id)
		s.enter(m.everyone, nil)
		handle.scopes = append(handle.scopes, s)
	}
}

func (m *Machine) scopeOf(handle any, rank int) *scope {
	if all, ok := handle.(*ProcessScope); ok {
		return all.scopes[rank-m.first]
	}
	return handle.(*scope)
}

func (m *Machine) endpointOf(rank int) *endpoint {
	if rank < m.first || rank >= m.first+m.held {
		return nil
	}
	return m.endpoints[rank-m.first]
}

// send lends msg, so that one message can go to many ranks.
func (m *Machine) send(msg *Message, to int) {
	msg.To = to
	switch {
	case m.refusal != nil, m.silent[to] != nil:
	case m.endpointOf(to) == nil:
		m.world.Send(msg)
	default:
		m.local.Push(copyOf(msg))
	}
}

// deliverLocal ends every event, by delivering the messages that stay in this process.
func (m *Machine) deliverLocal() {
	for m.local.Len() > 0 {
		if msg := m.local.Pop(); m.refusal == nil {
			m.endpointOf(msg.To).deliver(msg)
		}
	}
}

// Receive takes a message from another process, whose From the caller has checked.
func (m *Machine) Receive(msg *Message) {
	if e := m.endpointOf(msg.To); e != nil && m.refusal == nil {
		e.deliver(msg)
		m.deliverLocal()
	}
}

// Arrive takes a call. It is finished exactly once, now or later.
func (m *Machine) Arrive(c *round.Call) {
	defer m.deliverLocal()
	if m.refusal != nil {
		m.world.Finish(c, m.refusal)
		return
	}
	if c.Kind == round.Run {
		m.beginRun(c)
		return
	}
	switch s := m.scopeOf(c.Scope, c.Rank); {
	case s.left != nil:
		m.world.Finish(c, s.left)
	case s.lagging != nil && c.Kind.NeedsStep():
		m.world.Finish(c, s.lagging)
	case c.Kind == round.Open:
		s.open(c)
	case c.Kind == round.Accept:
		s.accept(c)
	case c.From == round.AnySender:
		s.receiveAny(c)
	default:
		s.takeTurn(c)
	}
}

// Cancel withdraws a call that has not finished, or the scope of an Open.
func (m *Machine) Cancel(c *round.Call, cause error) {
	defer m.deliverLocal()
	switch state := c.State.(type) {
	case *exchange:
		state.cancel(cause)
	case *scope:
		if c.Kind == round.Open {
			state.withdraw(cause, false)
			return
		}
		state.stopAccepting(func(waiting *round.Call) bool { return waiting == c }, &round.Failure{Rank: c.Rank, Cause: cause})
	case nil:
		if c.Kind == round.Open { // it has yet to arrive
			c.Withdrawn = cause
		}
	}
}

// CutOff says that the cut-off of a quorum round's root has passed.
func (m *Machine) CutOff(c *round.Call) {
	if x, ok := c.State.(*exchange); ok {
		x.cutOff = true
		x.progress()
		m.deliverLocal()
	}
}

// Leave says that rank makes no more calls in a scope or those made from it.
func (m *Machine) Leave(handle any, rank int, cause error) {
	s := m.scopeOf(handle, rank)
	if cause != nil && s.openedBy(s.rank) {
		s.withdraw(cause, s.left == nil)
	}
	s.leave(cause)
	m.deliverLocal()
}

// Abort fails this process's open calls in a ProcessScope, and leaves it. It
// returns the failure of a round that was open, or nil.
func (m *Machine) Abort(handle any, rank int, cause error) (first *round.Failure) {
	for _, s := range handle.(*ProcessScope).scopes {
		for _, x := range slices.Clone(s.calls) {
			f := &round.Failure{Kind: x.call.Kind, Rank: rank, Cause: cause}
			first = cmp.Or(first, f)
			x.failAll(f)
		}
		s.leave(cause)
	}
	m.deliverLocal()
	return first
}

// NeedsTick reports whether any waiting call is under the group's timeout.
func (m *Machine) NeedsTick() bool { return m.timed > 0 }

// Tick moves time on, and withdraws the calls that have waited too long.
func (m *Machine) Tick() {
	m.ticks++
	for _, x := range m.liveInOrder() {
		if x.call != nil && x.call.Timed && x.expiresAt <= m.ticks {
			x.cancel(round.ErrTimeout)
		}
	}
	m.deliverLocal()
}

// Moved says that a job has ended, and no longer touches its call's buffers.
func (m *Machine) Moved(job *moves.Job, err error) {
	m.live.Get(job.Serial).moved(job, err)
	m.deliverLocal()
}

// liveInOrder is ordered so that the same events give the same effects.
func (m *Machine) liveInOrder() []*exchange {
	return slices.SortedFunc(m.live.Values, func(a, b *exchange) int { return cmp.Compare(a.serial, b.serial) })
}

func (e *endpoint) scopesInOrder() []*scope {
	return slices.SortedFunc(e.scopes.Values, func(a, b *scope) int {
		return cmp.Or(cmp.Compare(a.id.kind, b.id.kind), cmp.Compare(a.id.origin, b.id.origin), cmp.Compare(a.id.serial, b.id.serial))
	})
}
