package collectives

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// engineGroup is a Group as the engine and its devices see it.
type engineGroup struct{ group *Group }

func (e engineGroup) Received() uint64 { return e.group.ref.Received() }
func (e engineGroup) Close()           { e.group.close(errs.Interrupted, errs.Closed) }

func (e engineGroup) CloseWith(cause, refusal error) { e.group.close(cause, refusal) }

func (e engineGroup) Tell(f func()) { e.group.ref.Send(networkMessage(f)) }

func (e engineGroup) NewScope() groups.Scope {
	return &replicaScope{e.group, round.NewScope(e.group.size)}
}

// A replicaScope takes calls from replicas, which are actors and cannot block.
type replicaScope struct {
	group *Group
	scope any
}

func (s *replicaScope) Start(rank int, req groups.Request, done func(groups.Result, error)) {
	c := s.group.replicaCall(rank, s.group.size, req)
	c.Scope, c.done = s.scope, done
	s.group.ref.Send(c)
}

// replicaCall describes rank's side of a round of size ranks.
func (g *Group) replicaCall(rank, size int, req groups.Request) *call {
	c := g.newCall(nil)
	c.Kind, c.Rank = req.Kind, rank
	c.Elem, c.Shape, c.Timed = req.Type, req.Shape, g.timed && !req.HasDeadline
	c.Buffers = round.Buffers{Dst: req.Dst, Src: req.Src, Parts: req.Parts, Tag: req.Tag}
	if g.observer != nil {
		c.began = g.observer.Now()
	}
	if c.Kind.Reduces() {
		c.Op = req.Op
		c.refuse(c.Op.Check(c.Elem))
	}
	if describe := definitions[c.Kind].describeReplica; describe != nil {
		describe(c, req.Root, size)
	} else {
		c.refuse(errs.New(errs.Internal, "devices cannot run %v", c.Kind))
	}
	return c
}

func (s *replicaScope) Abort(rank int, cause error, done func(error)) {
	s.group.ref.Send(&abortScopeMessage{abort{cause, done}, s.scope, rank})
}
