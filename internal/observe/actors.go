package observe

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// The attributes for users' actors. Types and methods are fixed when a program is built,
// so they are few. Names are not, and only spans have them.
const (
	methodKey  = attribute.Key("troupe.actor.method")
	typeKey    = attribute.Key("troupe.actor.type")
	outcomeKey = attribute.Key("troupe.actor.outcome")
	actorKey   = attribute.Key("troupe.actor.name")
)

// ActorFailed reports a panic or the like, and what the supervisor did about it. o may be nil.
func (o *Observer) ActorFailed(name, typ, outcome string, err error) {
	if o == nil {
		return
	}
	defer func() { _ = recover() }() // a provider must not keep an actor from restarting
	if o.meters != nil {
		o.meters.crashes.Add(context.Background(), 1, metric.WithAttributes(typeKey.String(typ), outcomeKey.String(outcome)))
	}
	if o.logger != nil {
		o.logger.Warn("actor failed", "actor", name, "outcome", outcome, "error", err)
	}
}

// WatchActors has users' actors counted, until stop is called.
func (o *Observer) WatchActors(actors func() snapshot.Actors) (stop func(), err error) {
	if o == nil || o.meters == nil {
		return func() {}, nil
	}
	defer blameProvider(&err)
	meter := o.meters.meter
	count, countErr := meter.Int64ObservableUpDownCounter("troupe.actor.count", metric.WithUnit("{actor}"), metric.WithDescription("Actors that have not stopped."))
	queued, queuedErr := meter.Int64ObservableUpDownCounter("troupe.actor.queue.size", metric.WithUnit("{message}"), metric.WithDescription("Messages that wait for actors."))
	if err := errors.Join(countErr, queuedErr); err != nil {
		return nil, err
	}
	registration, err := meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		for _, t := range actors().Types {
			labels := metric.WithAttributes(typeKey.String(t.Type))
			to.ObserveInt64(count, int64(t.Count), labels)
			to.ObserveInt64(queued, int64(t.Queued), labels)
		}
		return nil
	}, count, queued)
	if err != nil {
		return nil, err
	}
	return func() {
		defer func() { _ = recover() }() // nor a system from closing
		_ = registration.Unregister()
	}, nil
}
