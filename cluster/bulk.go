package cluster

import (
	"context"
	"encoding/binary"

	"github.com/troupe-engine/troupe/cluster/internal/mesh"
	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/membership"
)

// A label says whose rounds a connection is for.
type label struct {
	Job        membership.ID
	Generation int64
	From       int32
}

type arrival struct {
	label
	conn *secure.Conn
}

func (n *Node) dial(ctx context.Context, g *generation, process int) (mesh.Conn, error) {
	place := g.view.Places[process]
	if place.Rank == 0 && n.rendezvous != "" {
		place.Addr = n.rendezvous
	}
	detail, err := binary.Append(nil, binary.BigEndian, label{g.view.Job, int64(g.view.Generation), int32(g.self)})
	if err != nil {
		return nil, err
	}
	conn, err := n.credentials.WithHeartbeatLimit(n.heartbeatLimit).Dial(ctx, place.Addr, secure.Request{Purpose: secure.Bulk, To: uint64(place.ID), Detail: detail})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (n *Node) accept(conn *secure.Conn, detail []byte) {
	a := arrival{conn: conn}
	if used, err := binary.Decode(detail, binary.BigEndian, &a.label); err != nil || used != len(detail) {
		conn.Close()
		return
	}
	n.call(func() { n.place(a) })
}

// place hands a connection to its generation. A peer may have heard of later ones
// first, so their connections are held, as many as a job can have processes.
func (n *Node) place(a arrival) {
	p := n.progress.Load()
	switch g := p.find(int(a.Generation)); {
	case p.latest != nil && a.Job != p.latest.view.Job:
	case p.latest == nil || a.Generation > int64(p.latest.view.Generation):
		if len(n.early) < membership.MaxProcesses {
			n.early = append(n.early, a)
			return
		}
	case g != nil && a.From >= 0 && int(a.From) < len(g.view.Places) && int(a.From) != g.self:
		g.mesh.Accept(int(a.From), a.conn)
		return
	}
	a.conn.Close()
}

func (n *Node) placeEarly() {
	early := n.early
	n.early = nil
	for _, a := range early {
		n.place(a)
	}
}

func (n *Node) dropEarly() {
	for _, a := range n.early {
		a.conn.Close()
	}
	n.early = nil
}
