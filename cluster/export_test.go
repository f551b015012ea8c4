package cluster

import (
	"context"
	"time"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// SetArrivalCheck sets how long a rank that gives up waits to hear who has come.
func (c *Config) SetArrivalCheck(limit time.Duration) { c.arrivalCheck = limit }

// SetLimits replaces the bounds on what is kept for slow ranks, unless limits is zero.
func (c *Config) SetLimits(limits round.Limits) { c.limits = limits }

// Connections counts the open connections of the current generation's rounds.
func (n *Node) Connections() int { return n.current.Load().mesh.Connections() }

// SetWaitLimit replaces the 5 minutes of a wait whose context has no deadline.
func (n *Node) SetWaitLimit(limit time.Duration) { n.waitLimit = limit }

// RegroupPatiently is the Regroup of Elastic.
func (n *Node) RegroupPatiently(ctx context.Context) error {
	_, err := n.regroupPatiently(ctx)
	return err
}

// AwaitOneGeneration returns once all generations but the newest have retired.
func (n *Node) AwaitOneGeneration(ctx context.Context) error {
	_, err := n.wait(ctx, "test", func(p *progress) bool { return len(p.open) == 1 })
	return err
}

// AddEvents pretends that newcomers came, one after another.
func (n *Node) AddEvents(count int) {
	for i := range count {
		n.history.note(Event{Kind: EventNewcomers, Count: i + 1})
	}
}

// SetExitGrace replaces the second that Elastic gives a process whose work has failed.
func (n *Node) SetExitGrace(limit time.Duration) { n.exitGrace = limit }
