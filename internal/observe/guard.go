package observe

import (
	"context"
	"log/slog"
)

// Guarded returns a logger that loses a record if logger's handler panics on it, and
// does not interrupt its caller.
func Guarded(logger *slog.Logger) *slog.Logger { return slog.New(guard{logger.Handler()}) }

type guard struct{ slog.Handler }

func (g guard) Enabled(ctx context.Context, level slog.Level) bool {
	defer func() { _ = recover() }()
	return g.Handler.Enabled(ctx, level)
}

func (g guard) Handle(ctx context.Context, r slog.Record) error {
	defer func() { _ = recover() }()
	return g.Handler.Handle(ctx, r)
}
