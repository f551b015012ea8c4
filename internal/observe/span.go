package observe

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// The attributes that only spans have.
const (
	outputKey  = attribute.Key("troupe.op.output.size")
	inputKey   = attribute.Key("troupe.round.input.size")
	keyKey     = attribute.Key("troupe.round.key")
	rankKey    = attribute.Key("troupe.round.rank")
	lastKey    = attribute.Key("troupe.round.last_rank")
	missingKey = attribute.Key("troupe.round.missing_ranks")
)

// span makes e's span after the fact, so none is ever left open. Without a
// sampled parent there is none: each op would be a trace of its own.
func (o *Observer) span(ctx context.Context, e *Event) {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return
	}
	attrs := make([]attribute.KeyValue, 0, 6)
	if e.Round {
		attrs = append(attrs, inputKey.Int(e.Bytes), keyKey.String(clean(e.Key)), rankKey.Int(e.Rank))
		if e.Last >= 0 {
			attrs = append(attrs, lastKey.Int(e.Last))
		}
		if len(e.Missing) > 0 {
			attrs = append(attrs, missingKey.IntSlice(e.someMissing()))
		}
	} else if e.Actor != "" {
		attrs = append(attrs, actorKey.String(clean(e.Actor)))
	} else {
		attrs = append(attrs, outputKey.Int(e.Bytes), deviceKey.String(clean(e.Device)))
	}
	if e.Err != nil {
		attrs = append(attrs, errorKey.String(e.kind))
	}
	_, span := o.tracer.Start(ctx, clean(e.Name), trace.WithTimestamp(e.end.Add(-e.took)), trace.WithAttributes(attrs...))
	if e.failed() {
		span.SetStatus(codes.Error, e.errorText())
	}
	span.End(trace.WithTimestamp(e.end))
}
