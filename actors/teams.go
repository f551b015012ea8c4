package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// deliveryLimit is the most that a team that is done with waits for the data of its last rounds to arrive.
const deliveryLimit = time.Minute

var (
	collectivesInside = collectives.Internal(seal.Key{})

	errStaleParty = errs.New(errs.Unavailable, "the mesh's processes changed while the call was on its way")
	errTeamOver   = errs.New(errs.FailedPrecondition, "the call that this rank was for has ended")
)

// A team is the group that carries a mesh's rounds, for one set of lives of its processes.
// It is apart from the job's own group, and so outlasts a generation. The system's lock guards it.
type team struct {
	system  *System
	party   *party // of its first call
	seats   int    // taken and not left
	retired bool
	closed  bool

	// If the mesh is one run.
	group  *collectives.Group
	inner  groups.Group
	scopes map[uint64]*localScope // that some member has yet to enter, by serial

	// If it is several.
	network *network
	shares  map[int]peers.Team // by run
}

type localScope struct {
	ranks   []*collectives.Rank
	entered int
}

// teams is a mesh's teams in this process: the latest, and those whose calls have not ended.
type teams struct {
	latest *team
	older  []*team
}

// A seat is one member's rank in one call.
type seat struct {
	team *team
	rank *collectives.Rank
}

// seat enters a member in the scope of a call. The seat must be left.
func (s *System) seat(p *party, member int) (*seat, error) {
	place, run, size := slices.Index(p.Members, member), -1, 0
	for i, r := range p.Runs {
		if size += r.Ranks; run < 0 && member < size {
			run = i
		}
	}
	outside := func(n int) bool { return n < 0 || n >= size }
	if place < 0 || p.Home < 0 || p.Home >= len(p.Runs) || len(p.Members) > size || slices.ContainsFunc(p.Members, outside) {
		return nil, errMalformed
	}
	s.mu.Lock()
	t, err := s.teamFor(p)
	var group *collectives.Group
	if err == nil {
		group, err = t.groupOf(run)
	}
	if err != nil {
		s.mu.Unlock()
		return nil, err
	}
	t.seats++
	if len(p.Runs) == 1 {
		defer s.mu.Unlock()
		return &seat{t, t.localRank(p, place)}, nil
	}
	s.mu.Unlock()
	return &seat{t, collectivesInside.Enter(group, p.Turn.Serial, p.Members, place)}, nil
}

// An echo is the error of a member whose round failed because of another, which it names.
// The member that only noticed is not named.
type echo struct{ error }

func (e echo) Unwrap() error { return e.error }

func (st *seat) markEcho(err error) error {
	if round, ok := errors.AsType[*collectives.RoundError](err); ok && round.Rank >= 0 && round.Rank != st.rank.ID() {
		return echo{err}
	}
	return err
}

func (st *seat) leave(cause error) {
	st.rank.Leave(cause)
	t := st.team
	t.system.mu.Lock()
	defer t.system.mu.Unlock()
	t.seats--
	t.closeIfDone()
}

func (s *System) teamFor(p *party) (*team, error) {
	m := s.meshes[p.Mesh]
	if m == nil {
		return nil, ErrStopped
	}
	ts := &m.teams
	if t := ts.latest; t != nil {
		before := t.party
		switch sameHome := before.Runs[before.Home].Process.ID == p.Runs[p.Home].Process.ID || !m.Follows; {
		case before.Turn.Team == p.Turn.Team:
			return t, nil
		// Turns from two homes have no order, so once one has been obeyed the other is not.
		case sameHome && p.Turn.Epoch < before.Turn.Epoch && p.Version <= before.Version, !sameHome && p.Version < before.Version:
			return nil, errStaleParty
		}
	}
	ts.retire()
	ts.latest = &team{system: s, party: p}
	return ts.latest, nil
}

func (ts *teams) retire() {
	if t := ts.latest; t != nil {
		t.retired = true
		t.closeIfDone()
		ts.latest, ts.older = nil, slices.DeleteFunc(append(ts.older, t), func(t *team) bool { return t.closed })
	}
}

func (t *team) groupOf(run int) (_ *collectives.Group, err error) {
	s, p := t.system, t.party
	if len(p.Runs) == 1 {
		if t.group == nil {
			config := s.engine.Rounds()
			config.Size, t.scopes = p.Runs[0].Ranks, map[uint64]*localScope{}
			t.group, t.inner, err = collectivesInside.NewGroup(config)
		}
		return t.group, err
	}
	if share := t.shares[run]; share != nil {
		return share.Group(), nil
	}
	n := s.network
	if n == nil || n.closed {
		return nil, errNoCluster
	}
	silence := n.Silence
	// A team, unlike a link between workers, serves one client, which may be more patient.
	if fromClient := n.inbound[p.Runs[run].Process.Client]; fromClient != nil {
		silence = max(silence, fromClient.hello.Silence)
	}
	share, err := n.Network.NewTeam(peers.TeamConfig{
		ID: p.Turn.Team, Runs: p.Runs, Self: run, Silence: silence,
		Broken: func() { s.workers.spawn(func() { s.renew(p) }) },
		Decide: func(ctx context.Context, b round.Ballot, commit bool) (bool, error) {
			q := request{Kind: decideRequest, ID: p.Mesh, Epoch: p.Turn.Epoch, Ballot: b, Commit: commit}
			verdict, err := s.ask(ctx, p.home(), false, q).Wait(ctx)
			return verdict.Commit, err
		},
	})
	if err != nil {
		return nil, err
	}
	if t.shares == nil {
		t.network, t.shares, n.teams[t] = n, map[int]peers.Team{}, struct{}{}
	}
	t.shares[run] = share
	return share.Group(), nil
}

func (t *team) localRank(p *party, place int) *collectives.Rank {
	scope := t.scopes[p.Turn.Serial]
	if scope == nil || len(scope.ranks) != len(p.Members) {
		scope = &localScope{ranks: collectivesInside.NewScope(t.group, len(p.Members))}
		t.scopes[p.Turn.Serial] = scope
	}
	if scope.entered++; scope.entered == len(scope.ranks) {
		delete(t.scopes, p.Turn.Serial)
	}
	return scope.ranks[place]
}

// followRoster returns what tells the teams of the processes that are lost.
func (ts *teams) followRoster(n *network) (tell []func()) {
	for _, t := range append(slices.Clip(ts.older), ts.latest) {
		if t == nil || t.closed {
			continue
		}
		for i, r := range t.party.Runs {
			if why := n.lossOf(r.Process.ID); why != nil {
				for _, share := range t.shares {
					tell = append(tell, func() { share.Lost(i, why) })
				}
			}
		}
	}
	return tell
}

// lossOf is nil for a process that has said bye, or is draining: its data may yet arrive.
func (n *network) lossOf(id uint64) error {
	for _, r := range n.rosters {
		if why := r.lost[id]; why != nil && !errors.Is(why, errBye) {
			return why
		}
	}
	return nil
}

func (t *team) closeIfDone() {
	if t.retired && t.seats == 0 {
		t.close(errTeamOver)
	}
}

// close does not wait.
func (t *team) close(cause error) {
	if t.closed {
		return
	}
	if t.closed = true; t.inner != nil {
		t.system.workers.spawn(func() { t.inner.CloseWith(cause, cause) })
	}
	if n := t.network; n != nil {
		delete(n.teams, t)
		for _, share := range t.shares {
			n.running.Go(func() {
				ctx, cancel := context.WithTimeout(n.ctx, deliveryLimit)
				defer cancel()
				share.Close(ctx, cause)
			})
		}
	}
}
