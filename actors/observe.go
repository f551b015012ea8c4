package actors

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// Limits on what a snapshot lists.
const (
	maxListed   = 1000
	maxWaitsFor = 16
)

// observe reports a call in its sender's process.
func (c *call) observe(err error) {
	c.to.system.observer.Ended(c.ctx, &observe.Event{Name: c.method.label, Actor: c.to.name, Began: c.began, Err: err, Last: -1})
}

func (a *cell) observeFailure(outcome string, err error) {
	a.system.observer.ActorFailed(a.name, a.typ.short, outcome, err)
}

func (s *System) snapshot() (all snapshot.Actors) {
	s.mu.Lock()
	cells := slices.Collect(maps.Values(s.cells))
	s.mu.Unlock()
	types := map[string]snapshot.ActorType{}
	for _, a := range cells {
		described, busy := a.snapshot()
		if described.State != "stopped" {
			t := types[a.typ.short]
			t.Type, t.Count, t.Queued = a.typ.short, t.Count+1, t.Queued+described.Queued
			if busy {
				t.Busy++
			}
			types[t.Type] = t
		}
		if described.State != "idle" || described.Restarts > 0 {
			all.Listed = append(all.Listed, described)
		}
	}
	all.Types = slices.SortedFunc(maps.Values(types), func(a, b snapshot.ActorType) int { return cmp.Compare(a.Type, b.Type) })
	slices.SortFunc(all.Listed, func(a, b snapshot.Actor) int { return cmp.Or(b.Queued-a.Queued, cmp.Compare(a.Name, b.Name)) })
	all.Unlisted = max(len(all.Listed)-maxListed, 0)
	all.Listed = all.Listed[:len(all.Listed)-all.Unlisted]
	return all
}

func (a *cell) snapshot() (described snapshot.Actor, busy bool) {
	a.mu.Lock()
	described = snapshot.Actor{Name: a.name, State: "idle", Queued: a.messages.Len(), Restarts: int(a.restarts)}
	running := a.running
	switch {
	case a.finished:
		described.State = "stopped"
	case a.cause != nil:
		described.State = "stopping"
	case a.suspended:
		described.State = "restarting"
	case running != nil || described.Queued > 0:
		described.State = "busy"
	}
	a.mu.Unlock()
	if running == nil {
		return described, false
	}
	described.Method = running.handlerName()
	for _, w := range running.context.waits() {
		for _, end := range w.call.ends() {
			if end.to != nil && end.to.name != "" && !end.isOver() && len(described.WaitsFor) < maxWaitsFor {
				described.WaitsFor = append(described.WaitsFor, end.to.name)
			}
		}
	}
	return described, true
}

func (c *call) handlerName() string {
	switch w := c.work.(type) {
	case nil:
		return "its constructor"
	case closing:
		return "Close"
	case workFunc:
		return "a watch"
	case *incoming:
		return w.method
	}
	return c.method.name
}
