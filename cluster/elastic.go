package cluster

import (
	"context"
	"fmt"

	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/errs"
)

// maxFruitless is how many generations in a row may end with nothing gained.
const maxFruitless = 10

// Elastic runs work to its end, however the job's processes come and go. Every
// process calls it. When work fails with collectives.ErrPeerLost or
// [ErrNewcomers], Elastic regroups and calls it again. Any other error ends it.
//
// As in a Run, the rounds that work makes under its context fail at once if they need a
// process whose work has ended, and name its error or panic. The others go on without a
// process that failed or was cancelled if it closes its node, or exits, within a second.
// Otherwise they return its error.
//
// So work starts by agreeing on the state, as with checkpoint.Share, and takes a
// new [Node.Stream] if it needs one. To let newcomers in, it returns the error of
// [Node.CheckNewcomers] at points where all can stop. It may be called again after
// it has finished, if another process had not. Its context ends when it returns.
//
// A process has one call of work at a time, and r is its [Node.Rank]. If it holds
// several ranks, work makes its collective calls inside [Node.Run].
//
// Elastic waits for a running process for as long as ctx allows. It gives up after 10
// generations in a row in which no process came or went and no CheckNewcomers returned nil.
func (n *Node) Elastic(ctx context.Context, work func(ctx context.Context, r *collectives.Rank) error) error {
	if !n.usable() {
		return errNoNode
	}
	if err := checkContext(ctx); err != nil {
		return err
	}
	if work == nil {
		return errs.Invalid("the work is nil")
	}
	if n.rolling {
		return errRolling
	}
	for fruitless := 0; ; {
		g := n.current.Load()
		size := g.group.Size()
		again, err := n.attempt(ctx, g, work)
		if !again {
			return err
		}
		if m := n.Membership(); g.advanced.Load() || m.Survivors != size || len(m.Previous) != size {
			fruitless = 0
		} else if fruitless++; fruitless == maxFruitless {
			return fmt.Errorf("%d generations in a row made no progress: %w", maxFruitless, err)
		}
	}
}
