package troupe

import (
	"context"
	"log/slog"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
)

// Internal is how other packages of this module reach an engine's parts. Programs
// cannot call it, and it is outside the promise of compatibility.
func Internal(seal.Key) inner { return inner{} }

type inner struct{}

// Of returns the parts of e, or an error if New did not make it.
func (inner) Of(e *Engine) (wiring.Engine, error) {
	if err := e.check(); err != nil {
		return nil, err
	}
	return (*inside)(e), nil
}

// inside is the wiring.Engine.
type inside Engine

func (e *inside) Rounds() groups.Config                  { return e.rounds }
func (e *inside) Logger() *slog.Logger                   { return e.logger }
func (e *inside) Devices() wiring.Devices                { return e.devices }
func (e *inside) Scheduler() wiring.Scheduler            { return e.scheduler }
func (e *inside) OnClose(f func() error) (func(), error) { return e.closers.add(f) }

func (e *inside) Snapshot(ctx context.Context) snapshot.Engine {
	s := snapshot.Engine{Devices: e.devices.Snapshot(), Streams: e.scheduler.Snapshot(), Nodes: e.nodes.snapshot()}
	s.Actors = e.snapshotActors()
	var answers []groups.Inspection
	for _, actor := range e.rounds.System.Actors() {
		s.Queues = append(s.Queues, snapshot.Queue{Actor: actor.Name(), Queued: actor.Queued(), Busy: actor.Busy()})
		if actor.Name() == groups.ActorName {
			answer := make(groups.Inspection, 1)
			actor.Send(answer)
			answers = append(answers, answer)
		}
	}
	for _, answer := range answers {
		if group, open := answer.Await(ctx); open {
			s.Groups = append(s.Groups, group)
		}
	}
	return s
}
