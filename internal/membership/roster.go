package membership

import (
	"cmp"
	"slices"
)

// A Roster is the state of one job. The zero value has nobody. Its fields are
// exported only so that it can be stored as JSON.
type Roster struct {
	Host       ID // the process that keeps the roster, or 0
	Job        ID
	Generation int     // 0 until the job has started
	Members    []*seat // this generation's, by index
	Waiting    []*seat // in order of arrival
	Doubts     []doubt
	Tokens     uint64
	Announced  int // how many newcomers the members know of
	Ledger     Ledger

	notices []Notice
}

type seat struct {
	Process
	State state
	First int // its first rank, once it is a member
}

type state string

const (
	contested state = "contested" // waiting, and at odds with a process that may be dead
	accepted  state = "accepted"  // waiting for the next generation
	active    state = "active"
	cut       state = "cut"     // lost to this generation, but it may regroup
	ready     state = "ready"   // waiting for the next generation
	lapsing   state = "lapsing" // out of the job, with a lease that may still run
	gone      state = "gone"
)

func (s *seat) live() bool   { return s.State != lapsing && s.State != gone }
func (s *seat) place() Place { return Place{ID: s.ID, Addr: s.Addr, First: s.First, Local: s.Local} }

// A doubt is an open challenge to Of. If Of answers, both it and By are alive.
type doubt struct {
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

func (r *Roster) serve(s *seat, q Request) {
	switch q.Kind {
	case Suspect:
		r.suspect(s, q)
	case Here:
		r.here(s, q)
	case Ready:
		if q.Generation == r.Generation && (s.State == active || s.State == cut) {
			r.depart(s, ready, Notice{Kind: Left, Farewell: q.Farewell})
		}
	case Goodbye:
		r.goodbye(s, q)
	case Decide:
		if q.Ballot.Generation <= r.Generation {
			commit, err := r.Ledger.decide(q.Ballot, q.Commit)
			r.tell(s.ID, Notice{Kind: Verdict, Ballot: q.Ballot, Commit: commit, Fault: Fault{err}})
		}
	case Inquire:
		r.tell(s.ID, Notice{Kind: Status, Why: r.Awaited(s.ID)})
	}
}

// Live lists the processes that are in the job or wait to be, members first.
func (r *Roster) Live() []Process {
	var live []Process
	for s := range r.seats {
		live = append(live, s.Process)
	}
	return live
}

// Doubted lists the processes that have a challenge from id to answer.
func (r *Roster) Doubted(id ID) []ID {
	var doubted []ID
	for _, d := range r.Doubts {
		if d.By == id {
			doubted = append(doubted, d.Of)
		}
	}
	return doubted
}

// seats yields the live seats.
func (r *Roster) seats(yield func(*seat) bool) {
	for _, seats := range [...][]*seat{r.Members, r.Waiting} {
		for _, s := range seats {
			if s.live() && !yield(s) {
				return
			}
		}
	}
}

func (r *Roster) find(id ID) *seat {
	for s := range r.seats {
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

// depart takes s out of its generation. The others hear of that once.
func (r *Roster) depart(s *seat, to state, news Notice) {
	was := s.State
	s.State = to
	if was == active {
		news.Peer = slices.Index(r.Members, s)
		r.tellActive(news)
	}
}

func (r *Roster) goodbye(s *seat, q Request) {
	awaited := ""
	if r.Generation == 0 {
		awaited = r.Awaited(s.ID)
	}
	switch {
	case q.Why != "":
		r.depart(s, gone, Notice{Kind: Lost, Why: q.Why})
	case q.Generation != r.Generation:
		r.depart(s, gone, Notice{Kind: Lost, Why: "it closed as this generation began"})
	default:
		r.depart(s, gone, Notice{Kind: Left, Farewell: q.Farewell})
	}
	if s.ID != r.Host {
		return
	}
	for other := range r.seats {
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
	if q.Kind == Broken && (s.State == active || s.State == cut) {
		to = lapsing // it may still start rounds
	}
	r.depart(s, to, Notice{Kind: Lost, Why: q.Why})
	r.tell(s.ID, Notice{Kind: Expelled, Why: q.Why})
}

// suspect blames nobody yet. If the peer is dead or frozen, that will be
// observed; if it is leaving, its farewell is on the way.
func (r *Roster) suspect(s *seat, q Request) {
	if q.Generation != r.Generation || s.State != active || q.Peer < 0 || q.Peer >= len(r.Members) {
		return
	}
	if peer := r.Members[q.Peer]; peer != s && peer.State == active {
		r.challenge(peer, s, cmp.Or(q.Why, "no reason given"))
	}
}

func (r *Roster) challenge(of, by *seat, why string) {
	if !slices.ContainsFunc(r.Doubts, func(d doubt) bool { return d.Of == of.ID && d.By == by.ID }) {
		r.Tokens++
		r.Doubts = append(r.Doubts, doubt{r.Tokens, of.ID, by.ID, why})
		r.tell(of.ID, Notice{Kind: Challenge, Token: r.Tokens})
	}
}

func (r *Roster) here(s *seat, q Request) {
	i := slices.IndexFunc(r.Doubts, func(d doubt) bool { return d.Token == q.Token && d.Of == s.ID })
	if i < 0 {
		return
	}
	d := r.Doubts[i]
	r.Doubts = slices.Delete(r.Doubts, i, i+1)
	switch by := r.find(d.By); {
	case by == nil:
	case d.Why == "":
		if err := r.conflict(by.Process, s.Process); err != nil {
			r.refuse(by.ID, err)
		}
	case !q.Leaving:
		news := Notice{Kind: Lost, Peer: slices.Index(r.Members, s)}
		news.Why = "its connection with " + by.place().String() + " broke, though both are alive: " + d.Why
		r.depart(s, cut, news)
		r.tell(s.ID, news)
	}
}

// dropStaleDoubts keeps those whose answer would still decide something.
func (r *Roster) dropStaleDoubts() {
	r.Doubts = slices.DeleteFunc(r.Doubts, func(d doubt) bool {
		of, by := r.find(d.Of), r.find(d.By)
		return of == nil || by == nil || d.Why != "" && (of.State != active || by.State != active)
	})
}
