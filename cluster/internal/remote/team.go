package remote

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/mesh"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

// maxTeams bounds the teams of one client.
const maxTeams = 1 << 16

// A team is this process's share of the replicas that meet in a collective. There
// is no membership: the client cancels the rounds of a task that it has lost.
type team struct {
	id     uint64
	runs   []run
	shares []share
}

// A share is one run in this process. A mesh wants a process's ranks to be
// consecutive, so each run counts as a process.
type share struct {
	mesh   *mesh.Mesh
	series groups.Series
	groups.Place
}

// clientTeams holds the teams of one client, as one process sees them.
type clientTeams struct {
	token       uint64 // of the runs in this process
	credentials *secure.Credentials
	rounds      groups.Config
	heartbeat   time.Duration
	closing     sync.WaitGroup

	mu      sync.Mutex
	byID    map[uint64]*team // nil once closed
	last    uint64           // the highest number that a team has had
	changed chan struct{}
}

func newClientTeams(token uint64, c *secure.Credentials, rounds groups.Config, heartbeat time.Duration) *clientTeams {
	return &clientTeams{token: token, credentials: c, rounds: rounds, heartbeat: heartbeat, byID: map[uint64]*team{}, changed: make(chan struct{})}
}

func (ct *clientTeams) add(id uint64, runs []run) (*team, error) {
	ct.mu.Lock()
	defer ct.mu.Unlock()
	switch {
	case ct.byID == nil:
		return nil, errs.Closed
	case id <= ct.last:
		return nil, errMalformed
	case len(ct.byID) == maxTeams:
		return nil, errs.New(errs.ResourceExhausted, "a client's parallel devices can have at most %d teams of replicas", maxTeams)
	}
	t, ranks, hosts := &team{id: id, runs: runs}, make([]int, len(runs)), make([]uint64, len(runs))
	for i, r := range runs {
		ranks[i], hosts[i] = r.ranks, r.host
	}
	for self, r := range runs {
		if r.token != ct.token {
			continue
		}
		m, err := mesh.New(mesh.Config{
			System: ct.rounds.System, Observer: ct.rounds.Observer, Timeout: ct.rounds.Timeout, Ranks: ranks, Hosts: hosts, Self: self,
			Admit: func() error { return nil }, Suspect: func(int, error) {}, SilenceLimit: silenceLimit(ct.heartbeat),
			Describe: func(run int) string { return strconv.Quote(runs[run].addr) },
			Dial: func(ctx context.Context, to int) (mesh.Conn, error) {
				c, err := runs[to].dial(ctx, ct.credentials.WithHeartbeatLimit(ct.heartbeat), label{Team: id, From: uint32(self), To: uint32(to)})
				if err != nil {
					return nil, err
				}
				return c, nil
			},
		})
		if err != nil {
			ct.closeTeam(t, err)
			return nil, err
		}
		m.Unwatched()
		series := m.Group().NewSeries(context.Background())
		t.shares = append(t.shares, share{m, series, series.Place()})
	}
	ct.byID[id], ct.last = t, id
	close(ct.changed)
	ct.changed = make(chan struct{})
	return t, nil
}

func (ct *clientTeams) find(id uint64) *team {
	ct.mu.Lock()
	defer ct.mu.Unlock()
	return ct.byID[id]
}

// accept takes a connection. Its dialler may have heard of the team first.
func (ct *clientTeams) accept(ctx context.Context, at label, c *secure.Conn) {
	ctx, cancel := peerwait.WithLimit(ctx, peerwait.ConnectLimit(ct.heartbeat))
	defer cancel()
	for ctx.Err() == nil {
		ct.mu.Lock()
		t, known, changed := ct.byID[at.Team], ct.last >= at.Team, ct.changed
		ct.mu.Unlock()
		if t != nil {
			if i := slices.IndexFunc(t.shares, func(s share) bool { return s.Process == int(at.To) }); i >= 0 {
				t.shares[i].mesh.Accept(int(at.From), c)
				return
			}
		}
		if known {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	c.Close()
}

// forget ends the teams that have a run in the task with that token.
func (ct *clientTeams) forget(token uint64, cause error) {
	ct.mu.Lock()
	defer ct.mu.Unlock()
	for id, t := range ct.byID {
		if slices.ContainsFunc(t.runs, func(r run) bool { return r.token == token }) {
			delete(ct.byID, id)
			ct.closeTeam(t, cause)
		}
	}
}

// closeTeam says no goodbye, since no round of the team can succeed any more.
func (ct *clientTeams) closeTeam(t *team, cause error) {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	for _, s := range t.shares {
		ct.closing.Go(func() { s.mesh.Close(now, cause, cause) })
	}
}

func (ct *clientTeams) close(cause error) {
	ct.mu.Lock()
	for _, t := range ct.byID {
		ct.closeTeam(t, cause)
	}
	ct.byID = nil
	ct.mu.Unlock()
	ct.closing.Wait()
}

// seat returns one rank's side of a round, or nil if the rank is not here.
func (t *team) seat(key string, rank int) groups.Scope {
	for _, s := range t.shares {
		if rank >= s.First && rank < s.First+s.Local {
			return s.series.Round(key, rank, 1)
		}
	}
	return nil
}

// Round is the dispatch.Team.
func (t *team) Round(key string) groups.Scope {
	r := &localRound{team: t, scopes: make([]groups.Scope, len(t.shares))}
	for i, s := range t.shares {
		r.scopes[i] = s.series.Round(key, s.First, s.Local)
	}
	return r
}

// A localRound is a round of all the client's own ranks, which may be none.
type localRound struct {
	team   *team
	scopes []groups.Scope // by share
}

func (r *localRound) Start(rank int, req groups.Request, done func(groups.Result, error)) {
	i := slices.IndexFunc(r.team.shares, func(s share) bool { return rank < s.First+s.Local })
	r.scopes[i].Start(rank, req, done)
}

// Abort does not wait to hear who was missing: the client knows that itself.
func (r *localRound) Abort(rank int, cause error, done func(error)) {
	for _, s := range r.scopes {
		s.Abort(rank, cause, func(error) {})
	}
	done(cause)
}
