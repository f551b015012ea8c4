package membership

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

// ErrExpelled tells a process that the job goes on, if at all, without it.
var ErrExpelled = errs.New(errs.PeerLost, "this process is out of the job")

// maxFarewells bounds the bytes of all the farewells in one goodbye.
const maxFarewells = 1 << 20

// Forever is a lease that does not end.
const Forever = time.Duration(math.MaxInt64)

// Effects is what a Member does to its surroundings. None may call the Member.
type Effects interface {
	// Send passes a request to the keeper.
	Send(Request)
	// Lease allows rounds to start until the given time. After that, a round may wait up
	// to AnswerLimit for a new lease. 0 says that none will come.
	Lease(until time.Duration)
	// Begin starts a generation, in which this process has the index self. Only in a
	// rolling job do older ones stay open.
	Begin(view *View, self int)
	// Lost says that a process of an open generation has died, frozen or been cut off.
	Lost(generation, process int, why error)
	// Left says that a process has closed its rounds, and passes on its last messages.
	Left(generation, process int, farewell []byte)
	// Departed says once that a process is lost, or leaves the job if why is nil. It comes
	// before that process's Lost or Left, and also between generations.
	Departed(who Place, why error)
	// Newcomers says how many processes wait for the next generation.
	Newcomers(count int)
	// Rejected says why another process could not join.
	Rejected(why error)
	// Unwatched says that the keeper has closed, and the rounds go on without.
	Unwatched()
	// Fence fails the open and later rounds, of every open generation.
	Fence(cause error)
	// Decided answers every Decide of that ballot so far.
	Decided(b Ballot, commit bool, err error)
	// Status answers Inquire. With tooFew, only newcomers can end the wait.
	Status(awaited string, tooFew bool)
	// End says that no generation will follow, and that the keeper is needed no more.
	End(cause error)

	RollingEffects
}

// Terms is what a Member must know of its keeper.
type Terms struct {
	Lease  time.Duration // how long a heard beat is good for; Forever in the keeper's own process
	Hosted bool          // the keeper runs in process 0
	Keeper string        // its name in errors
}

// A Member is one process's side.
type Member struct {
	do    Effects
	self  Process
	terms Terms

	phase      phase
	latest     *part
	open       []*part // oldest first
	draining   bool
	suspicions suspicions

	joinedAt     time.Duration
	askedToStart bool

	leaseEnd, lastBeat, lastRun time.Duration
	lackedCore                  bool
	starvedAt, starvedFor       time.Duration
	paused, answerDue           time.Duration // after a long pause, its length and the end of the wait for a new lease

	asked  []Ballot
	ledger *Ledger // what a keeper that closed handed over
	ended  error
}

type phase uint8

const (
	between phase = iota // waiting for a generation
	running
	leaving // closing this generation's rounds, to regroup
	closing
)

// NewMember asks to join. Times are read from any clock that never goes back.
func NewMember(now time.Duration, self Process, terms Terms, do Effects) *Member {
	m := &Member{do: do, self: self, terms: terms, joinedAt: now, lastBeat: now, lastRun: now}
	m.renew(now)
	do.Send(Request{Kind: Hello, Process: self})
	return m
}

func (m *Member) renew(sent time.Duration) {
	m.leaseEnd = Forever
	if m.terms.Lease != Forever {
		m.leaseEnd = sent + m.terms.Lease
	}
	m.do.Lease(m.leaseEnd)
}

// Tick sends the heartbeats, ten in each limit, and notices a lapsed lease.
func (m *Member) Tick(now time.Duration) {
	if !m.holdsLease(now) {
		return
	}
	m.sendSuspicions(now)
	m.releaseOverdue(now)
	m.startWithoutAll(now)
	if m.leaseEnd != Forever && now-m.lastBeat > TickEvery(m.self.Limit)*3/2 {
		m.lastBeat = now
		m.do.Send(Request{Kind: Beat, At: now})
	}
}

// Starved comes before a Tick if the process has lacked a core since the tick before.
// Timers may still fire in such a process, while nobody reads the keeper's answers.
func (m *Member) Starved() { m.lackedCore = true }

// countStarvation adds the part of a pause, which has just ended, that was lost.
func (m *Member) countStarvation(now, pause time.Duration) {
	switch tick := TickEvery(m.self.Limit); {
	case m.lackedCore:
		m.lackedCore = false
	case pause > 2*tick: // in a starved process, timers may be late as well
		pause -= tick
	default:
		return
	}
	m.starvedAt, m.starvedFor = now, m.recentStarvation()+pause
}

// recentStarvation is over once the process has run well for a while.
func (m *Member) recentStarvation() time.Duration {
	if m.lastRun-m.starvedAt > m.self.Limit/4 {
		return 0
	}
	return m.starvedFor
}

// AnswerLimit is how long a process that did not run waits for a new lease.
func AnswerLimit(limit time.Duration) time.Duration { return limit / 4 }

// holdsLease ends the membership if the lease has lapsed: by now the others may have
// regrouped. A process that did not run first asks process 0, which may not have run
// either, as when a whole job is suspended. It starts no round meanwhile.
func (m *Member) holdsLease(now time.Duration) bool {
	pause := now - m.lastRun
	m.countStarvation(now, pause)
	m.lastRun = now
	if m.ended == nil && m.leaseEnd != Forever && pause > m.terms.Lease/2 {
		if m.paused, m.answerDue = pause, now; m.terms.Hosted {
			m.answerDue, m.lastBeat = now+AnswerLimit(m.self.Limit), now
			m.do.Send(Request{Kind: Beat, At: now})
		}
	}
	if m.ended != nil || now < max(m.leaseEnd, m.answerDue) {
		return m.ended == nil
	}
	m.lapse(now)
	return false
}

// lapse names whoever is at fault.
func (m *Member) lapse(now time.Duration) {
	m.do.Lease(0)
	if m.answerDue >= m.leaseEnd {
		m.end(fmt.Errorf("%w: it did not run for %v, and its lease lapsed", ErrExpelled, m.paused.Round(time.Millisecond)), false)
	} else if starved := m.recentStarvation(); starved > m.terms.Lease/2 {
		m.end(fmt.Errorf("%w: it was starved for %v, and its lease lapsed", ErrExpelled, starved.Round(time.Millisecond)), false)
	} else {
		why := fmt.Errorf("no answer from %s for %v", m.terms.Keeper, m.terms.Lease)
		m.blameKeeper(why)
		m.end(fmt.Errorf("%w: %w", ErrExpelled, why), true)
	}
}

// Broken reports that the link to the keeper has ended.
func (m *Member) Broken(now time.Duration, why error) {
	switch {
	case !m.holdsLease(now):
	case now >= m.leaseEnd:
		m.lapse(now)
	default:
		why = fmt.Errorf("the connection to %s ended: %v", m.terms.Keeper, why)
		m.blameKeeper(why)
		m.end(fmt.Errorf("%w: %w", errs.PeerLost, why), false)
	}
}

func (m *Member) blameKeeper(why error) {
	if !m.terms.Hosted || m.self.Rank == 0 || m.phase != running {
		return
	}
	told := false
	for _, p := range m.open {
		if i := slices.IndexFunc(p.view.Places, func(p Place) bool { return p.Rank == 0 }); i >= 0 {
			if !told {
				told = true
				m.do.Departed(p.view.Places[i], why)
			}
			m.do.Lost(p.view.Generation, i, why)
		}
	}
}

func (m *Member) end(cause error, unanswered bool) {
	if m.latest != nil {
		m.do.Fence(cause)
	}
	// The rounds have stopped, so the others need not wait for the lease.
	m.do.Send(Request{Kind: Goodbye, Why: "it lost touch with " + m.terms.Keeper, Unanswered: unanswered})
	m.finish(cause)
}

func (m *Member) finish(cause error) {
	m.ended = cause
	for _, b := range m.asked {
		m.recall(b)
	}
	m.asked = nil
	m.do.End(cause)
}

// Receive takes a notice from the keeper.
func (m *Member) Receive(now time.Duration, n Notice) {
	if !m.holdsLease(now) {
		return
	}
	if now >= m.leaseEnd && n.Kind == Expelled {
		m.lapse(now)
		return
	}
	switch n.Kind {
	case Renewed:
		sent := min(n.At, m.lastBeat)
		m.renew(sent)
		m.starvedFor = min(m.starvedFor, now-sent) // what came before cannot cost this lease
	case Begun:
		m.begin(now, n.View)
	case Lost, Left:
		if p := m.partIn(n.Generation); p != nil && m.phase != between && n.Peer >= 0 && n.Peer < len(p.view.Places) {
			m.hear(p, n)
		}
	case Newcomers:
		if m.latest != nil && m.phase != between {
			m.do.Newcomers(n.Count)
		}
	case Departed:
		if n.Place != nil && n.Why == "" {
			m.do.Departed(*n.Place, nil)
		} else if n.Place != nil {
			m.do.Departed(*n.Place, n.loss(*n.Place))
		}
	case Retired:
		m.retire(n.Generation)
	case Drained:
		m.do.Drained()
	case Rejected:
		m.do.Rejected(n.Fault.Err)
	case Challenge:
		if m.phase != closing { // its goodbye will answer
			m.do.Send(Request{Kind: Here, Token: n.Token, Leaving: m.phase != running})
		}
	case Verdict:
		m.asked = slices.DeleteFunc(m.asked, func(b Ballot) bool { return b == n.Ballot })
		m.do.Decided(n.Ballot, n.Commit, n.Fault.Err)
	case Status:
		m.do.Status(n.Why, n.Count > 0)
	case Refused:
		m.end(cmp.Or(n.Fault.Err, error(ErrExpelled)), false)
	case Expelled:
		m.end(fmt.Errorf("%w: %s", ErrExpelled, n.Why), false)
	case Closed:
		m.keeperClosed(n)
	}
}

func (m *Member) begin(now time.Duration, view *View) {
	if view == nil || m.phase != between && !(m.self.Rolling && m.phase == running) {
		return
	}
	i := slices.IndexFunc(view.Places, func(p Place) bool { return p.ID == m.self.ID })
	if i < 0 {
		return
	}
	old := m.latest
	if !m.self.Rolling {
		m.open, old = nil, nil
	}
	m.latest, m.phase = &part{view: view, index: i}, running
	m.open = append(m.open, m.latest)
	m.suspicions.renewed(view, m.self.Limit/2)
	m.do.Begin(view, i)
	if old != nil {
		m.supersede(now, old)
	}
	if m.draining { // the keeper had not heard yet
		m.supersede(now, m.latest)
	}
}

func (m *Member) hear(p *part, n Notice) {
	switch place := p.view.Places[n.Peer]; {
	case n.Kind == Left:
		m.do.Left(n.Generation, n.Peer, n.Farewell)
	case n.Peer == p.index:
		m.do.Fence(fmt.Errorf("%w: this process, %v, must regroup: %s", errs.PeerLost, place, n.Why))
	default:
		m.do.Lost(n.Generation, n.Peer, n.loss(place))
	}
}

// loss begins with the process that is at fault.
func (n Notice) loss(of Place) error {
	if n.Blameless {
		return errs.New(errs.Blameless, "%s, and so lost touch with %v", n.Why, of)
	}
	return fmt.Errorf("%v: %s", of, n.Why)
}

func (m *Member) keeperClosed(n Notice) {
	m.ledger = n.Ledger
	m.do.Lease(Forever) // nobody can regroup without this process now
	if m.latest != nil {
		m.do.Unwatched()
	}
	cause := fmt.Errorf("%w: %s has closed", errs.PeerLost, m.terms.Keeper)
	if n.Why != "" {
		cause = fmt.Errorf("%w while waiting for %s", cause, n.Why)
	}
	m.finish(cause)
}

// Suspect reports that the connection to a process of that generation broke.
func (m *Member) Suspect(now time.Duration, generation, process int, why error) {
	if m.ended != nil || m.phase != running || generation != m.latest.view.Generation {
		return
	}
	q := Request{Kind: Suspect, Generation: generation, Peer: process, Why: why.Error()}
	if m.self.Rolling {
		m.suspectSoon(now, q)
	} else {
		m.do.Send(q)
	}
}

// Leave comes before this generation's rounds are closed, and Ready after.
func (m *Member) Leave() {
	if m.phase == running {
		m.phase = leaving
	}
}

// Ready asks for the next generation.
func (m *Member) Ready(farewell []byte) {
	if m.ended == nil && m.phase == leaving {
		m.phase = between
		m.do.Send(Request{Kind: Ready, Generation: m.latest.view.Generation, Farewell: farewell})
	}
}

// Close comes before the rounds are closed for good, and Goodbye after. No
// generation begins in between.
func (m *Member) Close() { m.phase = closing }

// Goodbye leaves the job, with the farewell of each open generation. One that is left
// out for its size can only fail a round that might have succeeded.
func (m *Member) Goodbye(farewells map[int][]byte, cause error) {
	if m.ended != nil {
		return
	}
	q, room := Request{Kind: Goodbye, Farewells: map[int][]byte{}}, maxFarewells
	if m.latest != nil {
		q.Generation = m.latest.view.Generation
	}
	for _, p := range slices.Backward(m.open) {
		if farewell := farewells[p.view.Generation]; len(farewell) <= room {
			q.Farewells[p.view.Generation], room = farewell, room-len(farewell)
		}
	}
	m.do.Send(q)
	m.finish(cause)
}

// Inquire asks what the next generation waits for.
func (m *Member) Inquire() {
	if m.ended == nil {
		m.do.Send(Request{Kind: Inquire})
	}
}

// Decide asks for b's verdict, which is commit if it has none yet.
func (m *Member) Decide(b Ballot, commit bool) {
	switch {
	case m.ended != nil:
		m.recall(b)
	case !slices.Contains(m.asked, b):
		m.asked = append(m.asked, b)
		m.do.Send(Request{Kind: Decide, Ballot: b, Commit: commit})
	}
}

func (m *Member) recall(b Ballot) {
	if m.ledger != nil {
		if commit, found, err := m.ledger.Lookup(b); found || err != nil {
			m.do.Decided(b, commit, err)
			return
		}
	}
	m.do.Decided(b, false, fmt.Errorf("%w: %w", errs.Undecided, m.ended))
}
