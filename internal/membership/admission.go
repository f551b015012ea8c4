package membership

import (
	"fmt"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
)

func (r *Roster) hello(p Process) {
	processes, ranks := 1, p.Local
	for s := range r.participants {
		processes, ranks = processes+1, ranks+s.Local
	}
	switch {
	case p.Rank < 0 || p.Rank >= p.Size || p.Local < 1 || p.Local > MaxRanks:
		r.refuse(p.ID, errs.Invalid("%v claims to be one of %d processes and to hold %d ranks", p, p.Size, p.Local))
	case processes > MaxProcesses || ranks > MaxRanks:
		r.refuse(p.ID, errs.New(errs.ResourceExhausted, "with %v the job would pass its limit of %d processes and %d ranks", p, MaxProcesses, MaxRanks))
	default:
		r.Waiting = append(r.Waiting, &participant{Process: p, State: contested})
	}
}

func (r *Roster) unreachable(p Process, why string) {
	r.refuse(p.ID, errs.New(errs.Unavailable, "%v cannot be reached at the address that it advertises: %s", p, why))
}

// refuse turns a process away. A job that has not started cannot start without
// it, so then all who wait get the reason too, rather than a timeout.
func (r *Roster) refuse(id ID, err error) {
	refusal := Notice{Kind: Refused, Fault: Fault{err}}
	r.tell(id, refusal)
	for _, s := range r.Waiting {
		if s.ID == id {
			s.State = gone
		} else if r.Generation == 0 && s.live() {
			s.State = gone
			r.tell(s.ID, refusal)
		}
	}
}

// conflict says why p cannot be in one job with other, or returns nil.
func (r *Roster) conflict(p, other Process) error {
	differ := func(what string, mine, theirs any) error {
		return errs.Invalid("%v says %s is %v, but %v says %v", p, what, mine, other, theirs)
	}
	switch {
	case r.Generation == 0 && p.Size != other.Size:
		return differ("the size", p.Size, other.Size)
	case p.Rank == other.Rank:
		return errs.New(errs.AlreadyExists, "two processes claim rank %d: at %q and at %q", p.Rank, other.Addr, p.Addr)
	case p.Plaintext != other.Plaintext:
		return differ("Plaintext", p.Plaintext, other.Plaintext)
	case p.Limit != other.Limit:
		return differ("the heartbeat limit", p.Limit, other.Limit)
	}
	return nil
}

// settle draws the consequences of a change.
func (r *Roster) settle() {
	r.Waiting = slices.DeleteFunc(r.Waiting, func(s *participant) bool { return !s.live() })
	r.dropStaleChallenges()
	if r.Generation > 0 && !slices.ContainsFunc(r.Members, func(s *participant) bool { return s.State != gone }) {
		r.startOver()
	}
	r.vet()
	if obstacle, _ := r.obstacle(); obstacle == nil {
		r.begin()
	}
	if count := len(r.newcomers()); count != r.Announced {
		r.Announced = count
		r.tellActive(Notice{Kind: Newcomers, Count: count})
	}
}

// startOver ends a job that has no survivor. Those who wait may start another.
func (r *Roster) startOver() {
	r.Job, r.Generation, r.Members, r.Ledger = 0, 0, nil, Ledger{}
	for _, s := range r.Waiting {
		s.State = contested
	}
}

// vet accepts each waiting process that is at odds with nobody. Otherwise the
// other is challenged: it may be the same process's earlier life.
func (r *Roster) vet() {
	for _, s := range r.Waiting {
		if s.State != contested {
			continue
		}
		if rival := r.rival(s); rival != nil {
			r.challenge(rival, s, "")
		} else {
			s.State = accepted
		}
	}
}

func (r *Roster) rival(s *participant) *participant {
	for other := range r.participants {
		if other.State != contested && r.conflict(s.Process, other.Process) != nil {
			return other
		}
	}
	return nil
}

func (r *Roster) newcomers() []*participant {
	return slices.DeleteFunc(slices.Clone(r.Waiting), func(s *participant) bool { return s.State != accepted })
}

// Status says what keeps id from the next generation.
func (r *Roster) Status(id ID) Notice {
	status := Notice{Kind: Status}
	for _, d := range r.Challenges {
		if d.By == id && d.Why == "" {
			status.Why = fmt.Sprintf("%v, which it conflicts with, to answer or be lost", r.find(d.Of).Process)
			return status
		}
	}
	if describe, lacking := r.obstacle(); describe != nil {
		status.Why, status.Count = describe(), lacking
	}
	return status
}

// obstacle returns nil if the next generation can begin. Few callers want the words.
// If nothing else is in the way, it says how many newcomers are lacking.
func (r *Roster) obstacle() (describe func() string, lacking int) {
	newcomers := r.newcomers()
	if r.Generation == 0 {
		if len(newcomers) > 0 && len(newcomers) == newcomers[0].Size {
			return nil, 0
		}
		return func() string { return absentAtStart(newcomers) }, 0
	}
	var running, lapsed []int
	size, least := len(newcomers), 0
	for _, s := range r.Members {
		switch s.State {
		case active, cut:
			running = append(running, s.First)
		case lapsing:
			lapsed = append(lapsed, s.First)
		case ready:
			size, least = size+1, max(least, s.MinSize)
		}
	}
	switch {
	case len(running) > 0:
		return func() string { return listRanks(running) + " to regroup" }, 0
	case len(lapsed) > 0:
		return func() string { return "the lease of lost " + listRanks(lapsed) + " to run out" }, 0
	case size < least:
		return func() string {
			return fmt.Sprintf("newcomers: the size would be %d, and the minimum is %d", size, least)
		}, least - size
	}
	return nil, 0
}

func absentAtStart(present []*participant) string {
	if len(present) == 0 {
		return "every process to join"
	}
	var absent []int
	for rank := range min(present[0].Size, MaxProcesses) {
		if !slices.ContainsFunc(present, func(s *participant) bool { return s.Rank == rank }) {
			absent = append(absent, rank)
		}
	}
	return listRanks(absent) + " to join"
}

func listRanks(ranks []int) string {
	const most = 32
	if len(ranks) > most {
		return fmt.Sprintf("ranks %v and %d more", ranks[:most], len(ranks)-most)
	}
	return fmt.Sprintf("ranks %v", ranks)
}

// begin starts the next generation: the survivors in their order, and then the
// newcomers in the order of their launcher's ranks.
func (r *Roster) begin() {
	survivors := slices.DeleteFunc(r.Members, func(s *participant) bool { return s.State != ready })
	newcomers := r.newcomers()
	slices.SortFunc(newcomers, func(a, b *participant) int { return a.Rank - b.Rank })
	r.Members = append(survivors, newcomers...)
	r.Waiting = slices.DeleteFunc(r.Waiting, func(s *participant) bool { return s.State == accepted })
	if r.Generation == 0 {
		r.Job = r.Members[0].ID
	}
	r.Generation++
	r.Announced = 0
	r.Ledger.advance(r.Generation)

	view := &View{Job: r.Job, Generation: r.Generation}
	first := 0
	for _, s := range r.Members {
		was := -1
		if s.State == ready {
			was = s.First
		}
		s.State, s.First = active, first
		first += s.Local
		place := s.place()
		place.Was = was
		view.Places = append(view.Places, place)
	}
	r.tellActive(Notice{Kind: Begun, View: view})
}
