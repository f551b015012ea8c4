package observe

import (
	"context"
	"log/slog"
	"slices"
)

// quietPartials is how many quorums may go on without some ranks before that is a warning.
const quietPartials = 16

func (o *Observer) log(ctx context.Context, e *Event) {
	level, outcome := slog.LevelDebug, " ended"
	switch {
	case e.failed():
		level, outcome = slog.LevelWarn, " failed"
	case e.Err == nil && len(e.Missing) > 0:
		level, outcome = slog.LevelInfo, " went on without some ranks"
		if o.partials.Add(1) > quietPartials {
			o.leftOut.Warn(o.logger, "quorums keep going on without some ranks", "collective", e.Name, "key", e.Key, slog.GroupAttrs("", e.missingAttrs()...))
		}
	}
	if !o.logger.Enabled(ctx, level) {
		return
	}
	subject, attrs := "op", make([]slog.Attr, 0, 8)
	if e.Round {
		subject = "round"
		attrs = append(attrs, slog.String("collective", e.Name), slog.String("key", e.Key), slog.Int("rank", e.Rank))
		if e.ProcessOf != nil {
			attrs = append(attrs, slog.Int("process", e.ProcessOf(e.Rank)))
		}
	} else if e.Actor != "" {
		subject = "actor call"
		attrs = append(attrs, slog.String("method", e.Name), slog.String("actor", e.Actor))
	} else {
		attrs = append(attrs, slog.String("op", e.Name), slog.String("device", e.Device))
	}
	attrs = append(attrs, slog.Duration("duration", e.took), slog.Int("bytes", e.Bytes))
	if len(e.Missing) > 0 {
		attrs = append(attrs, e.missingAttrs()...)
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error_type", e.kind), slog.Any("error", e.Err))
	}
	o.logger.LogAttrs(ctx, level, subject+outcome, attrs...)
}

func (e *Event) missingAttrs() []slog.Attr {
	attrs := []slog.Attr{slog.Any("missing_ranks", slices.Clone(e.someMissing()))}
	if e.ProcessOf != nil {
		attrs = append(attrs, slog.Any("missing_processes", e.missingProcesses()))
	}
	return attrs
}

// missingProcesses has one for each of someMissing, or is nil in one process.
func (e *Event) missingProcesses() (processes []int) {
	if e.ProcessOf != nil {
		for _, rank := range e.someMissing() {
			processes = append(processes, e.ProcessOf(rank))
		}
	}
	return processes
}

// FellBehind reports that a rank has been left out of a scope for being slow. processOf may be nil.
func (o *Observer) FellBehind(rank int, processOf func(int) int, cause error) {
	if o.logger == nil {
		return
	}
	defer func() { _ = recover() }() // as in Ended
	args := []any{"slow_rank", rank, "error", cause}
	if processOf != nil {
		args = append(args, "slow_process", processOf(rank))
	}
	o.fellBehind.Warn(o.logger, "a slow rank is left out of scopes", args...)
}
