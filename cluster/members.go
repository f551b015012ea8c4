package cluster

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// A Member is one process of a job, as a generation has it.
type Member struct {
	_ [0]func() // not comparable, so that any field can be added

	// Process is its Config.Rank, by which errors, logs and metrics name it in every
	// generation. In a rolling job, a process and its replacement have the same.
	Process int
	// ID is random, and differs each time that the process joins.
	ID string
	// Addr is where its peers reach it.
	Addr string
	// Size is its Config.Size.
	Size int
	// Rank is the first of its ranks in the generation, and Local is their number.
	Rank, Local int
	// State says whether it is still there.
	State MemberState
}

// String names the process as errors do.
func (m Member) String() string { return membership.Place{Rank: m.Process, Addr: m.Addr}.String() }

// A MemberState says whether a process still takes part in a generation.
type MemberState string

const (
	// MemberPresent has neither left nor been lost, as far as this process has heard.
	MemberPresent MemberState = "present"
	// MemberLeft has closed its node, or has called Regroup.
	MemberLeft MemberState = "left"
	// MemberLost has died, frozen or been cut off.
	MemberLost MemberState = "lost"
)

func memberAt(p membership.Place, state MemberState) Member {
	return Member{Process: p.Rank, ID: p.ID.Hex(), Addr: p.Addr, Size: p.Size, Rank: p.First, Local: p.Local, State: state}
}

func (g *generation) members() []Member {
	members := make([]Member, len(g.fates))
	for i := range members {
		members[i] = g.listed[i]
		select {
		case <-g.departed(i):
			if members[i].State = MemberLeft; g.fates[i].lost.Load() {
				members[i].State = MemberLost
			}
		default:
		}
	}
	return members
}

// Members lists the processes of the generation that [Node.Rank] is in, in the order of
// their ranks.
func (n *Node) Members() []Member {
	if !n.usable() {
		return nil
	}
	return n.current.Load().members()
}

var errJoining = errs.New(errs.Unavailable, "the node has yet to be let in")

// Health returns nil while this process is a member of its job, with a lease and a keeper.
// Otherwise it says why not: [ErrExpelled], collectives.ErrPeerLost if the keeper is gone,
// or a failed precondition after Drain or Close. It asks no other process, and never waits.
func (n *Node) Health() error {
	if !n.usable() {
		return errNoNode
	}
	switch p := n.progress.Load(); {
	case n.open.Err() != nil:
		return errNodeClosed
	case p.ended != nil:
		return p.ended
	case p.latest == nil:
		return errJoining
	case n.draining.Load():
		return errDraining
	}
	return n.checkLease()
}

func (n *Node) snapshot() snapshot.Node {
	s := snapshot.Node{Process: n.self.Rank, Addr: n.self.Addr, Open: []int{}, Members: []snapshot.Member{}}
	if err := n.Health(); err != nil {
		s.Problem = err.Error()
	}
	p := n.progress.Load()
	for _, g := range p.open {
		s.Open = append(s.Open, g.view.Generation)
	}
	var members []Member
	if g := p.latest; g != nil {
		s.Job, s.Generation, s.Newcomers = g.view.Job.Hex(), g.view.Generation, int(g.newcomers.Load())
		members = g.members()
	}
	for i, m := range append(members, n.history.absent(members)...) {
		shown := snapshot.Member{Process: m.Process, ID: m.ID, Addr: m.Addr, State: string(m.State), Ranks: []int{}}
		for rank := m.Rank; rank < m.Rank+m.Local && i < len(members); rank++ {
			shown.Ranks = append(shown.Ranks, rank)
		}
		s.Members = append(s.Members, shown)
	}
	s.Events = n.history.latest()
	return s
}
