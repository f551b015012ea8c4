package collectives

import (
	"cmp"
	"context"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

var errAborted = errs.New(context.Canceled, "aborted")

// Abort stands in for r's next collective with the given key, and fails that
// round on the other ranks with cause, or with context.Canceled if cause is nil.
// In a [Quorum] round it only leaves r out. It does not wait for the others.
func Abort(r *Rank, cause error, opts ...Option) error {
	c, err := r.begin(round.Skip, opts)
	if err != nil {
		return err
	}
	c.Blocking, c.Withdrawn = false, cmp.Or(cause, errAborted)
	return r.do(context.Background(), c)
}

var _ = define(round.Skip, definition{})
