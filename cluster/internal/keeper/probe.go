package keeper

import (
	"context"
	"time"

	"github.com/troupe-engine/troupe/cluster/internal/secure"
	"github.com/troupe-engine/troupe/internal/membership"
	"github.com/troupe-engine/troupe/internal/wiring/peerwait"
)

func (n Node) watch(ctx context.Context, p membership.Process) (*secure.Conn, error) {
	return n.Credentials.Dial(ctx, p.Addr, secure.Request{Purpose: secure.Watch, To: uint64(p.ID)})
}

// Reach checks that p's address leads to p, within 5 s of running.
func (n Node) Reach(ctx context.Context, p membership.Process) error {
	ctx, cancel := peerwait.WithLimit(ctx, 5*time.Second)
	defer cancel()
	conn, err := n.watch(ctx, p)
	if err == nil {
		conn.Close()
	}
	return err
}

// AwaitStop returns the proof that p has stopped, or nil when ctx ends. Silence
// is no proof: p's machine must say that p is not there.
func (n Node) AwaitStop(ctx context.Context, p membership.Process) error {
	const first, longest = 5 * time.Millisecond, 200 * time.Millisecond
	for pause := first; ; pause = min(2*pause, longest) {
		conn, err := n.watch(ctx, p)
		if secure.Absent(err) {
			return err
		}
		if err == nil {
			conn.AwaitEnd(ctx)
		}
		if !Sleep(ctx, pause) {
			return nil
		}
	}
}
