package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Resync realigns ranks that no longer know which calls meet. Once every rank
// has called it, all other open rounds fail and every count starts again.
// Resyncs have a count of their own, so they meet however far the ranks drifted.
func Resync(ctx context.Context, r *Rank) error {
	c, err := r.begin(round.Resync, nil)
	if err != nil {
		return err
	}
	return r.do(ctx, c)
}

// The machines do the work of a resync, and it moves no data.
var _ = define(round.Resync, definition{})
