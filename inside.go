package troupe

import (
	"context"
	"log/slog"

	"github.com/troupe-engine/troupe/internal/engineapi"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/streamapi"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
)

func init() {
	engineapi.Of = func(engine any) (engineapi.Engine, error) {
		e, _ := engine.(*Engine)
		if err := e.check(); err != nil {
			return nil, err
		}
		return (*inside)(e), nil
	}
}

// inside is the engineapi.Engine.
type inside Engine

func (e *inside) Rounds() groups.Config                  { return e.rounds }
func (e *inside) Logger() *slog.Logger                   { return e.logger }
func (e *inside) Devices() dispatch.Set                  { return e.devices }
func (e *inside) Scheduler() streamapi.Scheduler         { return e.scheduler }
func (e *inside) OnClose(f func() error) (func(), error) { return e.closers.add(f) }

func (e *inside) Snapshot(ctx context.Context) snapshot.Engine {
	s := snapshot.Engine{Devices: e.devices.Snapshot(), Streams: e.scheduler.Snapshot()}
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
		group, open := snapshot.Group{Unresponsive: true}, true
		select {
		case group, open = <-answer:
		case <-ctx.Done():
			if len(answer) > 0 { // it answered while another was being waited for
				group = <-answer
			}
		}
		if open {
			s.Groups = append(s.Groups, group)
		}
	}
	return s
}
