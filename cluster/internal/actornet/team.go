package actornet

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/mesh"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/wiring/peers"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

// flushLimit is how long a team that closes waits for a peer to which it owes no data.
const flushLimit = 700 * time.Millisecond

// A share names one run of a team.
type share struct {
	Team uint64
	Run  uint32
}

// A label says whose rounds a connection is for.
type label struct {
	To      share
	From    uint32
	Silence time.Duration
}

// A team is a peers.Team. Each of its runs counts as a process of the mesh.
type team struct {
	network *Network
	share   share
	mesh    *mesh.Mesh
}

// NewTeam implements peers.Network. Nobody watches a team's connections: one that breaks
// fails the rounds that need it, and later calls get a new team.
func (n *Network) NewTeam(cfg peers.TeamConfig) (peers.Team, error) {
	ranks, hosts := make([]int, len(cfg.Runs)), make([]uint64, len(cfg.Runs))
	for i, r := range cfg.Runs {
		ranks[i], hosts[i] = r.Ranks, r.Process.Host
	}
	m, err := mesh.New(mesh.Config{
		System: n.rounds.System, Observer: n.rounds.Observer, Timeout: n.rounds.Timeout, ScopeLimit: n.rounds.ScopeLimit,
		Ranks: ranks, Hosts: hosts, Self: cfg.Self, SilenceLimit: cfg.Silence, Patience: mesh.Patience{Owed: cfg.Silence, Other: flushLimit},
		Describe: func(run int) string { return cfg.Runs[run].Process.String() },
		Admit:    func() error { return nil }, Suspect: func(int, error) { cfg.Broken() }, Impatient: true, Decide: cfg.Decide,
		Dial: func(ctx context.Context, run int) (mesh.Conn, error) {
			detail, _ := binary.Append([]byte{forTeam}, binary.LittleEndian, label{share{cfg.ID, uint32(run)}, uint32(cfg.Self), cfg.Silence})
			c, err := n.dial(ctx, cfg.Runs[run].Process, detail, cfg.Silence)
			if err != nil {
				return nil, err
			}
			return c, nil
		},
	})
	if err != nil {
		return nil, err
	}
	t := &team{n, share{cfg.ID, uint32(cfg.Self)}, m}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.teams[t.share] = t
	close(n.changed)
	n.changed = make(chan struct{})
	return t, nil
}

// acceptTeam waits for the call that makes the team, which the dialler may have had first.
func (n *Network) acceptTeam(c *secure.Conn, detail []byte) {
	var l label
	_, err := binary.Decode(detail, binary.LittleEndian, &l)
	ctx, cancel := peerwait.WithLimit(n.open, peerwait.ConnectLimit(l.Silence))
	defer cancel()
	for ; err == nil; err = ctx.Err() {
		n.mu.Lock()
		t, changed := n.teams[l.To], n.changed
		n.mu.Unlock()
		if t != nil {
			t.mesh.Accept(int(l.From), c)
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	c.Close()
}

func (t *team) Group() *collectives.Group { return t.mesh.Public() }
func (t *team) Lost(run int, why error)   { t.mesh.Lost(run, why) }

func (t *team) Close(ctx context.Context, cause error) {
	t.mesh.Close(ctx, cause, cause)
	n := t.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.teams[t.share] == t {
		delete(n.teams, t.share)
	}
}
