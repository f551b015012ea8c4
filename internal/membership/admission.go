package membership

import (
	"fmt"
	"slices"
	"strings"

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
// it, so then all who wait get the reason too, rather than a timeout. Those of a
// rolling job go on waiting, since it is expected to come again.
func (r *Roster) refuse(id ID, err error) {
	refusal := Notice{Kind: Refused, Fault: Fault{err}}
	r.tell(id, refusal)
	for s := range r.participants {
		if s.ID != id && (s.ID == r.Host || r.Host == 0) {
			r.tell(s.ID, Notice{Kind: Rejected, Fault: Fault{err}})
		}
	}
	for _, s := range r.Waiting {
		if s.ID == id {
			s.State = gone
		} else if r.Generation == 0 && s.live() && !s.Rolling {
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
	case p.Rolling != other.Rolling:
		return differ("Rolling", p.Rolling, other.Rolling)
	case !p.Rolling && r.Generation == 0 && p.Size != other.Size:
		return differ("the size", p.Size, other.Size)
	case !p.Rolling && p.Rank == other.Rank:
		return errs.New(errs.AlreadyExists, "two claim to be process %d: at %q and at %q", p.Rank, other.Addr, p.Addr)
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
	r.retire()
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
	r.Rolling, r.Open, r.Outdated = false, nil, false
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

// Status says what keeps id from the next generation, or from the end of its drain.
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
	if s := r.find(id); status.Why == "" && s != nil && s.State == draining {
		status.Why = r.awaitedBy(r.oldestWith(id))
	}
	return status
}

// obstacle returns nil if the next generation can begin. Few callers want the words.
// If nothing else is in the way, it says how many newcomers are lacking.
func (r *Roster) obstacle() (describe func() string, lacking int) {
	newcomers := r.newcomers()
	if r.Generation == 0 {
		return startObstacle(newcomers), 0
	}
	if r.Rolling {
		return r.rollingObstacle(len(newcomers)), 0
	}
	var running, lapsed []*participant
	size, least := len(newcomers), 0
	for _, s := range r.Members {
		switch s.State {
		case active, cut:
			running = append(running, s)
		case lapsing:
			lapsed = append(lapsed, s)
		case ready:
			size, least = size+1, max(least, s.MinSize)
		}
	}
	switch {
	case len(running) > 0:
		return func() string { return listProcesses(running) + " to regroup" }, 0
	case len(lapsed) > 0:
		return func() string { return "the lease of lost " + listProcesses(lapsed) + " to run out" }, 0
	case size < least:
		return func() string {
			return fmt.Sprintf("newcomers: the size would be %d, and the minimum is %d", size, least)
		}, least - size
	}
	return nil, 0
}

// startObstacle goes by the Size and MinSize of the process with the lowest number.
// Only in a rolling job can the others' Size differ.
func startObstacle(present []*participant) (describe func() string) {
	if len(present) == 0 {
		return func() string { return "every process to join" }
	}
	lowest := slices.MinFunc(present, byNumber)
	if lowest.WantsStart && len(present) >= lowest.MinSize {
		return nil
	}
	come := make([]bool, min(lowest.Size, MaxProcesses+1))
	for _, s := range present {
		if s.Rank < len(come) {
			come[s.Rank] = true
		}
	}
	if !slices.Contains(come, false) {
		return nil
	}
	return func() string {
		var absent []int
		for number := range come {
			if !come[number] {
				absent = append(absent, number)
			}
		}
		return listNumbers(absent) + " to join"
	}
}

func byNumber(a, b *participant) int { return a.Rank - b.Rank }

func listNumbers(numbers []int) string {
	const most = 32
	switch {
	case len(numbers) == 1:
		return fmt.Sprint("process ", numbers[0])
	case len(numbers) > most:
		return fmt.Sprintf("processes %v and %d more", numbers[:most], len(numbers)-most)
	}
	return fmt.Sprint("processes ", numbers)
}

func listProcesses(processes []*participant) string {
	const most = 8
	var names []string
	for _, s := range processes[:min(len(processes), most)] {
		names = append(names, s.String())
	}
	if len(processes) > most {
		names = append(names, fmt.Sprintf("and %d more", len(processes)-most))
	}
	return strings.Join(names, ", ")
}

// begin starts the next generation: the survivors in their order, and then the
// newcomers in the order of their numbers.
func (r *Roster) begin() {
	var survivors, leavers []*participant
	for _, s := range r.Members {
		switch s.State {
		case ready, active:
			survivors = append(survivors, s)
		case draining, drained:
			leavers = append(leavers, s)
		}
	}
	newcomers := r.newcomers()
	slices.SortStableFunc(newcomers, byNumber)
	r.Members = append(survivors, newcomers...)
	r.Waiting = slices.DeleteFunc(r.Waiting, func(s *participant) bool { return s.State == accepted })
	if r.Generation == 0 {
		r.Job, r.Rolling = r.Members[0].ID, r.Members[0].Rolling
	}
	r.Generation++
	r.Announced = 0

	view := &View{Job: r.Job, Generation: r.Generation}
	first := 0
	for _, s := range r.Members {
		was := s.First
		if s.State == accepted {
			was = -1
		}
		s.State, s.First = active, first
		first += s.Local
		place := s.place()
		place.Was = was
		view.Places = append(view.Places, place)
	}
	r.Members = append(r.Members, leavers...)
	oldest := r.Generation
	if r.Rolling {
		r.open(view)
		oldest = r.Open[0].Number
	}
	r.Ledger.advance(r.Generation, oldest)
	r.tellActive(Notice{Kind: Begun, View: view})
}
