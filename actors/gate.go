package actors

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A gate counts what one process has waiting for one actor, and holds back the senders
// that would pass the limit, in the order in which they came. It lies in the senders'
// process, so whoever reads a connection never has to wait. Its owner's lock guards it.
type gate struct {
	used    int
	tickets []*call // each ends when its sender has been let in
}

func (g *gate) tryEnter(c *call) bool {
	fits := len(g.tickets) == 0 && g.used+int(c.weight) <= c.to.limit
	if fits {
		g.used += int(c.weight)
	}
	return fits
}

// enter counts c in, once there is room. mu is the owner's lock, which it lets go of while
// it waits. The wait can be part of a deadlock, and so is a call like any other.
func (g *gate) enter(ctx context.Context, mu *sync.Mutex, c *call) error {
	if g.tryEnter(c) {
		return nil
	}
	ticket := &call{ctx: ctx, to: c.to, weight: c.weight}
	if ticket.context.cell = c.context.cell; c.remote != nil {
		ticket.remote = &remote{link: c.remote.link}
	}
	g.tickets = append(g.tickets, ticket)
	mu.Unlock()
	err := ticket.wait(ctx)
	mu.Lock()
	if err == nil {
		return nil
	}
	if i := slices.Index(g.tickets, ticket); i >= 0 {
		g.tickets = slices.Delete(g.tickets, i, i+1)
		g.leave(0, c.to.limit)
	}
	if errs.FromContext(ctx) != nil || err == ErrDeadlock {
		return fmt.Errorf("its mailbox is full: %w", err)
	}
	return err
}

// leave gives weight back, and lets in those who then fit.
func (g *gate) leave(weight int32, limit int) {
	g.used -= int(weight)
	for len(g.tickets) > 0 && g.used+int(g.tickets[0].weight) <= limit {
		ticket := g.tickets[0]
		g.tickets[0], g.tickets = nil, g.tickets[1:]
		if ticket.end(nil) {
			g.used += int(ticket.weight)
		}
	}
}

// shut fails the senders that wait.
func (g *gate) shut(cause error) {
	for _, ticket := range g.tickets {
		ticket.end(cause)
	}
	g.tickets = nil
}
