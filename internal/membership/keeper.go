package membership

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// TickEvery is how often a Member's and a Keeper's Tick must be called.
func TickEvery(limit time.Duration) time.Duration { return limit / 20 }

// LeaseTerm is how long a member may start rounds after it sent a beat that a
// Keeper heard.
func LeaseTerm(limit time.Duration) time.Duration { return limit / 10 * 8 }

// silenceLimit is how long a Keeper waits for a beat. It is longer than the lease,
// so that clocks may run at different speeds, and a tick short of the limit.
func silenceLimit(limit time.Duration) time.Duration { return limit / 10 * 9 }

// A Keeper is process 0's side: a Roster and the leases. Each method returns what
// to tell whom. After a Final notice, its member's link may be closed.
type Keeper struct {
	roster Roster
	host   Process
	leases map[ID]lease

	due    time.Duration // when the next tick should come
	lateAt time.Duration // when it was last found to be late
}

type lease struct {
	heard   time.Duration // moved on by the time that the keeper has been late since
	excused time.Duration // how late it has been since it last renewed the lease in good time
	longest time.Duration // the longest single delay in that
	broken  bool
}

// NewKeeper returns the keeper that runs in the process host.
func NewKeeper(now time.Duration, host Process) *Keeper {
	return &Keeper{roster: Roster{Host: host.ID}, host: host, leases: map[ID]lease{host.ID: {}}, due: now + TickEvery(host.Limit)}
}

// excuse counts no time in which the keeper did not run as anybody's silence, since
// their beats may be waiting to be read.
func (k *Keeper) excuse(now time.Duration) {
	late := now - k.due
	if late <= TickEvery(k.host.Limit) {
		return
	}
	k.due, k.lateAt = now, now
	for id, l := range k.leases {
		l.heard, l.excused, l.longest = min(l.heard+late, now), l.excused+late, max(l.longest, late)
		k.leases[id] = l
	}
}

// takeBlame makes a member's loss the keeper's own fault.
func (k *Keeper) takeBlame(q *Request, l lease) {
	q.Why, q.Blameless = fmt.Sprintf("%v was starved for %v", k.host, l.excused.Round(time.Millisecond)), true
}

// Connect comes before any request from id.
func (k *Keeper) Connect(now time.Duration, id ID) {
	k.excuse(now)
	if _, known := k.leases[id]; !known {
		k.leases[id] = lease{heard: now}
	}
}

// Receive takes a member's request, or Unreachable in place of its Hello.
func (k *Keeper) Receive(now time.Duration, from ID, q Request) []Notice {
	k.excuse(now)
	l, known := k.leases[from]
	if !known || l.broken {
		return nil
	}
	switch q.Kind {
	case Beat:
		// A beat that is read soon after a delay may be too old to keep its sender in.
		if l.heard = now; now-k.lateAt > k.host.Limit/4 {
			l.excused, l.longest = 0, 0
		}
		k.leases[from] = l
		return []Notice{{Kind: Renewed, To: from, At: q.At}}
	case Goodbye:
		// After a whole lease without the keeper, even a member that ran well would be out.
		if q.Unanswered && l.excused > 0 || q.Why != "" && l.longest >= LeaseTerm(k.host.Limit) {
			k.takeBlame(&q, l)
		}
		delete(k.leases, from)
	}
	notices := k.roster.Step(from, q)
	for _, n := range notices {
		if n.Final() {
			delete(k.leases, n.To)
		}
	}
	return notices
}

// Broken reports that id's link has ended. If it still had a lease, it helps to
// find out whether the process has Stopped.
func (k *Keeper) Broken(now time.Duration, id ID) (notices []Notice, leased bool) {
	k.excuse(now)
	l, known := k.leases[id]
	if !known {
		return nil, false
	}
	l.broken = true
	k.leases[id] = l
	q := Request{Kind: Broken, Subject: id, Why: "its connection to process 0 broke"}
	if l.excused >= LeaseTerm(k.host.Limit)/2 { // the hangup can overtake the goodbye of a lapsed member
		k.takeBlame(&q, l)
	}
	return k.roster.Step(0, q), true
}

// Stopped reports that id no longer runs, so nobody need wait for its lease.
func (k *Keeper) Stopped(id ID) []Notice { return k.end(id, "it has stopped") }

// Tick expels those whose leases have run out.
func (k *Keeper) Tick(now time.Duration) []Notice {
	k.excuse(now)
	k.due = now + TickEvery(k.host.Limit)
	silence := silenceLimit(k.host.Limit)
	var notices []Notice
	for _, id := range slices.Sorted(maps.Keys(k.leases)) {
		if id != k.roster.Host && now-k.leases[id].heard >= silence {
			notices = append(notices, k.end(id, fmt.Sprintf("it has sent no heartbeat for %v", silence))...)
		}
	}
	return notices
}

func (k *Keeper) end(id ID, why string) []Notice {
	l, known := k.leases[id]
	delete(k.leases, id)
	if known && !l.broken && k.roster.find(id) == nil { // it never said hello
		return []Notice{{Kind: Expelled, To: id, Why: why}}
	}
	return k.roster.Step(0, Request{Kind: Gone, Subject: id, Why: why})
}
