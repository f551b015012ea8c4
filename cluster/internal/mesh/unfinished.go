package mesh

import (
	"context"
	"time"
)

// finishCheck is how often a wait for unfinished work looks. Such waits are rare, and
// announcing each end would cost every request.
const finishCheck = 5 * time.Millisecond

// AwaitScopes waits until the other ranks have left the scopes that this process has opened and left.
func (m *Mesh) AwaitScopes(ctx context.Context) { m.waitWhile(ctx, m.machine.OwesScopes) }

// AwaitRounds waits for the end of the rounds that are open now.
func (m *Mesh) AwaitRounds(ctx context.Context) {
	var open func() bool
	m.waitWhile(ctx, func() bool {
		if open == nil {
			open = m.machine.OpenRounds()
		}
		return open()
	})
}

// waitWhile calls unfinished on the group's actor.
func (m *Mesh) waitWhile(ctx context.Context, unfinished func() bool) {
	answer := make(chan bool, 1)
	ask := func() { m.group.Tell(func() { answer <- unfinished() }) }
	ask()
	for again := (<-chan time.Time)(nil); ; {
		select {
		case more := <-answer:
			if !more {
				return
			}
			again = time.After(finishCheck)
		case <-again:
			ask()
		case <-ctx.Done():
			return
		case <-m.ctx.Done():
			return
		}
	}
}
