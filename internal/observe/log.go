package observe

import (
	"context"
	"log/slog"
	"slices"
)

func (o *Observer) log(ctx context.Context, e *Event) {
	level, outcome := slog.LevelDebug, " ended"
	switch {
	case e.failed():
		level, outcome = slog.LevelWarn, " failed"
	case e.Err == nil && len(e.Missing) > 0:
		level, outcome = slog.LevelInfo, " went on without some ranks"
	}
	if !o.logger.Enabled(ctx, level) {
		return
	}
	subject, attrs := "op", make([]slog.Attr, 0, 8)
	if e.Round {
		subject = "round"
		attrs = append(attrs, slog.String("collective", e.Name), slog.String("key", e.Key), slog.Int("rank", e.Rank))
	} else {
		attrs = append(attrs, slog.String("op", e.Name), slog.String("device", e.Device))
	}
	attrs = append(attrs, slog.Duration("duration", e.took), slog.Int("bytes", e.Bytes))
	if len(e.Missing) > 0 {
		attrs = append(attrs, slog.Any("missing_ranks", slices.Clone(e.someMissing())))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error_type", e.kind), slog.Any("error", e.Err))
	}
	o.logger.LogAttrs(ctx, level, subject+outcome, attrs...)
}
