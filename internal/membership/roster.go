package membership

import (
	"cmp"
	"slices"
)

// A Roster is the state of one job. The zero value has nobody. Its fields are
// exported only so that it can be stored as JSON.
type Roster struct {
	Host       ID             // the process that keeps the roster, or 0
	Job        ID             // 0 until the job has started
	Generation int            // from 1, once it has
	Members    []*participant // this generation's, by index; in a rolling job, then those that drain
	Waiting    []*participant // in order of arrival
	Challenges []challenge    `json:"Doubts"` // those not yet answered; etcd stores them under this name
	Tokens     uint64         // how many challenges there have been
	Announced  int            // how many newcomers the members know of
	Ledger     Ledger         // the verdicts of Atomic rounds

	Rolling  bool              `json:",omitzero"` // as its processes say
	Open     []*openGeneration `json:",omitzero"` // in a rolling job, oldest first
	Outdated bool              `json:",omitzero"` // the newest of them is to be replaced

	notices []Notice
}

type participant struct {
	Process
	State state
	First int // its first rank, once it is a member

	Holds      bool `json:",omitzero"` // it has said so
	WantsStart bool `json:",omitzero"` // it has waited long enough for all to come
}

type state string

const (
	contested state = "contested" // waiting, and at odds with a process that may be dead
	accepted  state = "accepted"  // waiting for the next generation
	active    state = "active"
	cut       state = "cut"      // lost to this generation, but it may regroup
	ready     state = "ready"    // waiting for the next generation
	lapsing   state = "lapsing"  // out of the job, with a lease that may still run
	draining  state = "draining" // only in generations that are to retire
	drained   state = "drained"  // in no generation, and yet to close
	gone      state = "gone"
)

func (s *participant) live() bool { return s.State != lapsing && s.State != gone }
func (s *participant) place() Place {
	return Place{ID: s.ID, Rank: s.Rank, Size: s.Size, Addr: s.Addr, Host: s.Host, First: s.First, Local: s.Local}
}

// A challenge asks Of to show that it is alive. If Of answers, both it and By are alive.
type challenge struct {
	Token  uint64
	Of, By ID
	Why    string // set if By's connection to Of broke; otherwise By wants to join
}

// Step applies one request, and returns what to tell whom. It ignores what is
// out of date or makes no sense.
func (r *Roster) Step(from ID, q Request) []Notice {
	switch s := r.find(from); {
	case q.Kind == Hello && s == nil && q.Process.ID == from:
		r.hello(q.Process)
	case q.Kind == Unreachable:
		r.unreachable(q.Process, q.Why)
	case q.Kind == Broken || q.Kind == Gone:
		r.expel(q)
	case s != nil:
		r.serve(s, q)
	}
	if q.Kind != Decide && q.Kind != Inquire {
		r.settle()
	}
	notices := r.notices
	r.notices = nil
	return notices
}

func (r *Roster) serve(s *participant, q Request) {
	switch q.Kind {
	case Suspect:
		r.suspect(s, q)
	case Here:
		r.here(s, q)
	case Ready:
		if !r.Rolling && q.Generation == r.Generation && (s.State == active || s.State == cut) {
			r.depart(s, ready, Notice{Kind: Left}, map[int][]byte{q.Generation: q.Farewell})
		}
	case Release:
		r.release(s, q.Generation)
	case Holds:
		s.Holds = true
	case Start:
		s.WantsStart = s.Rolling
	case Drain:
		r.drain(s)
	case Goodbye:
		r.goodbye(s, q)
	case Decide:
		if q.Ballot.Generation <= r.Generation {
			commit, err := r.Ledger.decide(q.Ballot, q.Commit)
			r.tell(s.ID, Notice{Kind: Verdict, Ballot: q.Ballot, Commit: commit, Fault: Fault{err}})
		}
	case Inquire:
		r.tell(s.ID, r.Status(s.ID))
	}
}

// Live lists the processes that are in the job or wait to be, members first.
func (r *Roster) Live() []Process {
	var live []Process
	for s := range r.participants {
		live = append(live, s.Process)
	}
	return live
}

// Challenged lists the processes that have a challenge from id to answer.
func (r *Roster) Challenged(id ID) []ID {
	var challenged []ID
	for _, d := range r.Challenges {
		if d.By == id {
			challenged = append(challenged, d.Of)
		}
	}
	return challenged
}

// participants yields the live participants.
func (r *Roster) participants(yield func(*participant) bool) {
	for _, participants := range [...][]*participant{r.Members, r.Waiting} {
		for _, s := range participants {
			if s.live() && !yield(s) {
				return
			}
		}
	}
}

func (r *Roster) find(id ID) *participant {
	for s := range r.participants {
		if s.ID == id {
			return s
		}
	}
	return nil
}

func (r *Roster) tell(to ID, n Notice) {
	n.To = to
	r.notices = append(r.notices, n)
}

func (r *Roster) tellActive(n Notice) {
	for _, s := range r.Members {
		if s.State == active {
			r.tell(s.ID, n)
		}
	}
}

// depart takes s out of its generations. Each hears of that once.
func (r *Roster) depart(s *participant, to state, news Notice, farewells map[int][]byte) {
	was := s.State
	s.State = to
	if to != ready && (was == active || was == cut || was == ready || was == draining && news.Kind == Lost) {
		r.announce(s, news)
	}
	switch {
	case r.Rolling:
		r.Outdated = r.Outdated || was == active
		r.takeOut(s, news, farewells)
	case was == active:
		news.Generation, news.Peer, news.Farewell = r.Generation, slices.Index(r.Members, s), farewells[r.Generation]
		r.tellActive(news)
	}
}

// announce tells every other member that s goes, whichever generation that member is in.
func (r *Roster) announce(s *participant, news Notice) {
	place := s.place()
	for _, other := range r.Members {
		if other != s && other.live() {
			r.tell(other.ID, Notice{Kind: Departed, Place: &place, Why: news.Why, Blameless: news.Blameless})
		}
	}
}

func (r *Roster) goodbye(s *participant, q Request) {
	awaited := ""
	if r.Generation == 0 {
		awaited = r.Status(s.ID).Why
	}
	switch {
	case q.Why != "":
		r.depart(s, gone, Notice{Kind: Lost, Why: q.Why, Blameless: q.Blameless}, nil)
	case q.Generation != r.Generation && !r.Rolling:
		r.depart(s, gone, Notice{Kind: Lost, Why: "it closed as this generation began"}, nil)
	default:
		r.depart(s, gone, Notice{Kind: Left}, q.Farewells)
	}
	if s.ID != r.Host {
		return
	}
	for other := range r.participants {
		other.State = gone
		r.tell(other.ID, Notice{Kind: Closed, Ledger: r.Ledger.copy(), Why: awaited})
	}
}

func (r *Roster) expel(q Request) {
	s := r.find(q.Subject)
	if s == nil {
		for _, m := range r.Members {
			if m.ID == q.Subject && q.Kind == Gone {
				m.State = gone
			}
		}
		return
	}
	to := gone
	if q.Kind == Broken && !r.Rolling && (s.State == active || s.State == cut) {
		to = lapsing // it may still start rounds
	}
	r.depart(s, to, Notice{Kind: Lost, Why: q.Why, Blameless: q.Blameless}, nil)
	r.tell(s.ID, Notice{Kind: Expelled, Why: q.Why})
}

// suspect blames nobody yet. If the peer is dead or frozen, that will be
// observed; if it is leaving, its farewell is on the way.
func (r *Roster) suspect(s *participant, q Request) {
	if q.Generation != r.Generation || s.State != active || r.Outdated || q.Peer < 0 || q.Peer >= len(r.Members) {
		return
	}
	if peer := r.Members[q.Peer]; peer != s && peer.State == active {
		r.challenge(peer, s, cmp.Or(q.Why, "no reason given"))
	}
}

func (r *Roster) challenge(of, by *participant, why string) {
	if !slices.ContainsFunc(r.Challenges, func(d challenge) bool { return d.Of == of.ID && d.By == by.ID }) {
		r.Tokens++
		r.Challenges = append(r.Challenges, challenge{r.Tokens, of.ID, by.ID, why})
		r.tell(of.ID, Notice{Kind: Challenge, Token: r.Tokens})
	}
}

func (r *Roster) here(s *participant, q Request) {
	i := slices.IndexFunc(r.Challenges, func(d challenge) bool { return d.Token == q.Token && d.Of == s.ID })
	if i < 0 {
		return
	}
	d := r.Challenges[i]
	r.Challenges = slices.Delete(r.Challenges, i, i+1)
	switch by := r.find(d.By); {
	case by == nil:
	case d.Why == "":
		if err := r.conflict(by.Process, s.Process); err != nil {
			r.refuse(by.ID, err)
		}
	case r.Rolling:
		r.Outdated = true
	case !q.Leaving:
		news := Notice{Kind: Lost, Generation: r.Generation, Peer: slices.Index(r.Members, s)}
		news.Why = "its connection with " + by.place().String() + " broke, though both are alive: " + d.Why
		r.depart(s, cut, news, nil)
		r.tell(s.ID, news)
	}
}

// dropStaleChallenges keeps those whose answer would still decide something.
func (r *Roster) dropStaleChallenges() {
	r.Challenges = slices.DeleteFunc(r.Challenges, func(d challenge) bool {
		of, by := r.find(d.Of), r.find(d.By)
		return of == nil || by == nil || d.Why != "" && (of.State != active || by.State != active)
	})
}
