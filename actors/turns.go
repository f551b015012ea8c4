package actors

import (
	"context"
	"encoding/binary"
	"hash/fnv"
	"math/rand/v2"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
)

// Calls with rounds would deadlock if two members took them in different orders. So a
// caller holds the mesh's turn while it puts its call in the mailboxes. The first of the
// mesh's processes that is not lost, its home, gives out the turn.

// turns is the home's side of that. The system's lock guards it.
type turns struct {
	queue  []*turn // the first holds it
	latest grant
	lives  uint64 // for which the latest team was made; 0 if the next call needs a new one
	decide func(epoch int, b round.Ballot, commit bool) (bool, error)
}

type turn struct {
	token, lives uint64
	ready        chan struct{}
	grant        grant // set when ready is closed, unless the turn has been given up
	unwatch      func() bool
}

// A grant names the rounds of one call.
type grant struct {
	Team   uint64 // random
	Epoch  int    // counts the teams of this home
	Serial uint64 // of the call's scope
}

// takeTurn returns the party of a call to members. pass must follow.
func (m *meshAddress) takeTurn(ctx context.Context, members []int) (p *party, pass func(), err error) {
	s := m.system
	for failed := uint64(0); ; {
		p, lives := m.newParty(members)
		if p.Home < 0 {
			return nil, nil, errs.New(errs.PeerLost, "all its processes are lost")
		}
		home := p.home()
		if home != nil && home.ID == failed {
			return nil, nil, err
		}
		token := rand.Uint64()
		pass = func() { s.ask(context.Background(), home, false, request{Kind: passRequest, ID: m.ID, Token: token}) }
		var granted answer
		if granted, err = s.ask(ctx, home, false, request{Kind: turnRequest, ID: m.ID, Token: token, Lives: lives}).Wait(ctx); err == nil {
			p.Turn = granted.Turn
			return p, pass, nil
		}
		if !calleeLost(ctx, err) || home == nil {
			pass() // it may have been granted meanwhile
			return nil, nil, err
		}
		failed = home.ID // the next may do, if this one is now off the roster
	}
}

func (m *meshAddress) newParty(members []int) (p *party, lives uint64) {
	s := m.system
	s.mu.Lock()
	defer s.mu.Unlock()
	p = &party{Mesh: m.ID, Home: -1, Members: members, Runs: make([]peers.Run, len(m.Runs))}
	hash := fnv.New64()
	for i, r := range m.Runs {
		process, living := r.Process, true
		if n := s.network; m.Follows && n != nil {
			found, err := n.lookUp(&process, true)
			if living, process.ID = err == nil, 0; living {
				process = *found
				p.Version = n.rosters[process.Client].version()
			}
		}
		if p.Runs[i] = (peers.Run{Process: process, Ranks: len(r.Devices)}); living && p.Home < 0 {
			p.Home = i
		}
		if m.Follows {
			hash.Write(binary.LittleEndian.AppendUint64(nil, process.ID))
		}
	}
	return p, hash.Sum64() | 1
}

// home is as in an address.
func (p *party) home() *peers.Process {
	if home := &p.Runs[p.Home].Process; home.ID != 0 {
		return home
	}
	return nil
}

// renew has later calls use a new team.
func (s *System) renew(p *party) {
	if len(p.Runs) > 1 {
		s.ask(context.Background(), p.home(), false, request{Kind: renewRequest, ID: p.Mesh, Epoch: p.Turn.Epoch})
	}
}

func (s *System) serveTurns(q *request, from *link) (a answer, rest waiting, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.meshes[q.ID]
	if m == nil {
		return a, nil, ErrStopped
	}
	switch t := &m.turns; q.Kind {
	case turnRequest:
		return m.queueTurn(q, from)
	case passRequest:
		t.pass(q.Token)
	case renewRequest:
		if q.Epoch == t.latest.Epoch {
			t.lives = 0
		}
	case decideRequest:
		if s.network == nil {
			return a, nil, errNoCluster
		}
		if t.decide == nil {
			t.decide = s.network.Network.NewLedger()
		}
		a.Commit, err = t.decide(q.Epoch, q.Ballot, q.Commit)
	}
	return a, nil, err
}

func (m *meshState) queueTurn(q *request, from *link) (answer, waiting, error) {
	s, t := m.system, &m.turns
	mine := &turn{token: q.Token, lives: q.Lives, ready: make(chan struct{})}
	if from != nil {
		mine.unwatch = context.AfterFunc(from.ctx, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if len(t.queue) > 0 && t.queue[0] == mine {
				t.lives = 0 // only some members may have got its call
			}
			t.pass(mine.token)
		})
	}
	if t.queue = append(t.queue, mine); len(t.queue) == 1 {
		t.grantFirst()
		return answer{Turn: mine.grant}, nil, nil
	}
	return answer{}, func(ctx context.Context) (answer, error) {
		select {
		case <-mine.ready:
			if mine.grant.Team == 0 {
				return answer{}, ErrStopped
			}
			return answer{Turn: mine.grant}, nil
		case <-ctx.Done():
			return answer{}, errs.FromContext(ctx)
		}
	}, nil
}

func (t *turns) grantFirst() {
	first := t.queue[0]
	if t.lives != first.lives {
		t.lives, t.latest.Team = first.lives, rand.Uint64()|1
		t.latest.Epoch++
	}
	t.latest.Serial++
	first.grant = t.latest
	close(first.ready)
}

// pass ends a turn, or the wait for one.
func (t *turns) pass(token uint64) {
	i := slices.IndexFunc(t.queue, func(other *turn) bool { return other.token == token })
	if i < 0 {
		return
	}
	t.drop(i)
	if i == 0 && len(t.queue) > 0 {
		t.grantFirst()
	}
}

func (t *turns) drop(i int) {
	dropped := t.queue[i]
	if dropped.unwatch != nil {
		dropped.unwatch()
	}
	if dropped.grant.Team == 0 {
		close(dropped.ready)
	}
	t.queue = slices.Delete(t.queue, i, i+1)
}

func (t *turns) end() {
	for len(t.queue) > 0 {
		t.drop(len(t.queue) - 1)
	}
}
