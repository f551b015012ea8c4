package collectives

import (
	"context"

	"github.com/troupe-engine/troupe/internal/rounds/round"
)

// Barrier returns once every rank has called it.
func Barrier(ctx context.Context, r *Rank, opts ...Option) error {
	c, err := r.begin(round.Barrier, opts)
	if err != nil {
		return err
	}
	return r.do(ctx, c)
}

var _ = define(round.Barrier, definition{})
