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

// A Keeper is rank 0's side: a Roster and the leases. Each method returns what
// to tell whom. After a Final notice, its member's link may be closed.
type Keeper struct {
	roster Roster
	limit  time.Duration
	leases map[ID]lease
}

type lease struct {
	heard  time.Duration
	broken bool
}

// NewKeeper returns the keeper that runs in the process host.
func NewKeeper(host ID, limit time.Duration) *Keeper {
	return &Keeper{roster: Roster{Host: host}, limit: limit, leases: map[ID]lease{}}
}

// Connect comes before any request from id.
func (k *Keeper) Connect(now time.Duration, id ID) {
	if _, known := k.leases[id]; !known {
		k.leases[id] = lease{heard: now}
	}
}

// Receive takes a member's request, or Unreachable in place of its Hello.
func (k *Keeper) Receive(now time.Duration, from ID, q Request) []Notice {
	if l, known := k.leases[from]; !known || l.broken {
		return nil
	}
	switch q.Kind {
	case Beat:
		k.leases[from] = lease{heard: now}
		return []Notice{{Kind: Renewed, To: from, At: q.At}}
	case Goodbye:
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
func (k *Keeper) Broken(id ID) (notices []Notice, leased bool) {
	l, known := k.leases[id]
	if !known {
		return nil, false
	}
	k.leases[id] = lease{heard: l.heard, broken: true}
	return k.roster.Step(0, Request{Kind: Broken, Subject: id, Why: "its connection to rank 0 broke"}), true
}

// Stopped reports that id no longer runs, so nobody need wait for its lease.
func (k *Keeper) Stopped(id ID) []Notice { return k.end(id, "it has stopped") }

// Tick expels those whose leases have run out.
func (k *Keeper) Tick(now time.Duration) []Notice {
	var notices []Notice
	for _, id := range slices.Sorted(maps.Keys(k.leases)) {
		if id != k.roster.Host && now-k.leases[id].heard >= silenceLimit(k.limit) {
			notices = append(notices, k.end(id, fmt.Sprintf("it has sent no heartbeat for %v", silenceLimit(k.limit)))...)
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
