package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe-engine/troupe/internal/errs"
)

// defaultWait bounds a Join, Regroup or Drain whose context has no deadline.
const defaultWait = 5 * time.Minute

// A status is the keeper's answer to an inquiry.
type status struct {
	awaited string
	tooFew  bool // only newcomers can end the wait
}

// bound returns a context that also ends at the default deadline, and when n closes.
func (n *Node) bound(ctx context.Context) (context.Context, func()) {
	stopTimer := func() {}
	if _, ok := ctx.Deadline(); !ok {
		ctx, stopTimer = context.WithTimeout(ctx, n.waitLimit)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(n.open, func() { cancel(context.Cause(n.open)) })
	return ctx, func() {
		unlink()
		cancel(nil)
		stopTimer()
	}
}

// longWait is how long a wait lasts before it is logged.
func (n *Node) longWait() time.Duration { return min(n.heartbeatLimit, defaultHeartbeatLimit) }

func (n *Node) logWait(call, awaited string, since time.Time) {
	n.longWaits.Warn(n.log, "still waiting", "call", call, "awaited", awaited, "duration", time.Since(since).Round(time.Millisecond))
}

// wait returns the first progress that has reached what call wants. If ctx has no
// deadline, only the wait for newcomers has a limit.
func (n *Node) wait(ctx context.Context, call string, reached func(*progress) bool) (*progress, error) {
	inquiries := time.NewTicker(n.longWait())
	defer inquiries.Stop()
	_, bounded := ctx.Deadline()
	began := time.Now()
	var tooFewSince time.Time
	for {
		p := n.progress.Load()
		switch {
		case reached(p) && (p.drained() || n.open.Err() == nil): // the end of Follow may have closed the node
			return p, nil
		case n.open.Err() != nil:
			return nil, context.Cause(n.open)
		case p.ended != nil:
			return nil, p.ended
		case ctx.Err() != nil:
			return nil, n.explain(errs.FromContext(ctx))
		}
		select {
		case <-p.superseded:
		case <-ctx.Done():
		case <-n.open.Done():
		case <-inquiries.C:
			n.tell(n.member.Inquire)
		case s := <-n.status:
			if s = n.withDoubt(s); s.awaited != "" && time.Since(began) >= n.longWait() {
				n.logWait(call, s.awaited, began)
			}
			switch {
			case bounded || !s.tooFew:
				tooFewSince = time.Time{}
			case tooFewSince.IsZero():
				tooFewSince = time.Now()
			case time.Since(tooFewSince) >= n.waitLimit:
				return nil, s.explain(context.DeadlineExceeded)
			}
		}
	}
}

// explain adds what the keeper is waiting for, if it says so in time.
func (n *Node) explain(err error) error {
	select {
	case <-n.status: // too late for an earlier call
	default:
	}
	n.tell(n.member.Inquire)
	select {
	case s := <-n.status:
		return n.withDoubt(s).explain(err)
	case <-time.After(250 * time.Millisecond):
		return err
	}
}

func (n *Node) withDoubt(s status) status {
	if s.awaited != "" && n.unreachable != "" {
		s.awaited += "; " + n.unreachable
	}
	return s
}

func (s status) explain(err error) error {
	if s.awaited == "" {
		return err
	}
	return fmt.Errorf("%w while waiting for %s", err, s.awaited)
}
