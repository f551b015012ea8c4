package actors

import (
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

const (
	maxBackoff = 30 * time.Second
	// maxStaleFailures is how many failures that no longer count Proto.Actor may remember.
	// It forgets none by itself.
	maxStaleFailures = 1024
)

// A failure is the reason that Proto.Actor carries from an actor to its supervisor. In a
// parent's mailbox, it is a child's that has been escalated.
type failure struct {
	cell *cell
	err  error
}

// crash has Proto.Actor suspend the actor and ask its supervisor. It runs on the actor's worker.
func (a *cell) crash(err error) {
	a.mu.Lock()
	stopping := a.cause != nil
	a.mu.Unlock()
	if !stopping && !a.crashed {
		a.crashed = true
		a.invoker.EscalateFailure(&failure{a, err}, nil)
	}
}

// strategy is Proto.Actor's one-for-one strategy, with the limit of the actor that failed.
type strategy struct{}

func (strategy) HandleFailure(system *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, stats *actor.RestartStatistics, reason, message any) {
	f := reason.(*failure)
	limits := &f.cell.settings
	if stats.FailureCount()-stats.NumberOfFailures(limits.Within) >= maxStaleFailures {
		stats.Reset()
	}
	actor.NewOneForOneStrategy(limits.Restarts, limits.Within, actor.DefaultDecider).
		HandleFailure(system, &supervisor{parent, f, stats}, child, stats, reason, message)
}

// A supervisor passes the strategy's directive on, with a delay or a cause. Proto.Actor's
// own strategy for backoff has no limit, and a timer that nothing can stop.
type supervisor struct {
	actor.Supervisor
	*failure
	stats *actor.RestartStatistics
}

func (s *supervisor) RestartChildren(pids ...*actor.PID) {
	a := s.cell
	delay := a.settings.Backoff
	for n := s.stats.NumberOfFailures(a.settings.Within); n > 1 && delay < maxBackoff; n-- {
		delay *= 2
	}
	a.observeFailure("restarted", s.err)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cause == nil {
		a.backoff = time.AfterFunc(delay, func() { s.Supervisor.RestartChildren(pids...) })
	}
}

func (s *supervisor) StopChildren(pids ...*actor.PID) {
	a, outcome := s.cell, "stopped"
	if a.settings.Escalate {
		// The child stops too, or a handler of the parent could wait for it for ever.
		outcome = "escalated"
		a.parent.PostSystemMessage(&failure{a, fmt.Errorf("its child %q failed: %w", a.name, s.err)})
	}
	a.observeFailure(outcome, s.err)
	a.refuse(stopped("it failed, and has no restarts left: %w", s.err))
	s.Supervisor.StopChildren(pids...)
}
