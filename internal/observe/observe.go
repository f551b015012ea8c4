// Package observe turns the ends of ops and rounds into logs, metrics, spans and
// entries of the flight recorder.
//
// An engine that was asked for none of them has a nil *Observer, and callers
// check for that before they describe anything.
package observe

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// scopeName is the instrumentation scope of the metrics and spans.
const scopeName = "github.com/troupe-engine/troupe"

// Config says what is wanted. Zero fields are off.
type Config struct {
	Logger  *slog.Logger
	Meters  metric.MeterProvider
	Tracers trace.TracerProvider
	Entries int // how many the recorder keeps
}

// An Observer is safe for concurrent use.
type Observer struct {
	epoch    time.Time
	logger   *slog.Logger
	meters   *meters
	tracer   trace.Tracer
	recorder *recorder

	partials            atomic.Int64 // quorums that have gone on without some ranks
	leftOut, fellBehind *Throttle
}

// New returns nil if nothing is wanted.
func New(cfg Config) (o *Observer, err error) {
	if cfg.Logger == nil && cfg.Meters == nil && cfg.Tracers == nil && cfg.Entries == 0 {
		return nil, nil
	}
	defer blameProvider(&err)
	o = &Observer{epoch: time.Now(), logger: cfg.Logger, leftOut: NewThrottle(), fellBehind: NewThrottle()}
	if cfg.Tracers != nil {
		o.tracer = cfg.Tracers.Tracer(scopeName)
	}
	if cfg.Entries > 0 {
		o.recorder = &recorder{limit: cfg.Entries}
	}
	if cfg.Meters != nil {
		o.meters, err = newMeters(cfg.Meters.Meter(scopeName))
	}
	return o, err
}

// WatchQueues has the devices' queues measured, until stop is called.
func (o *Observer) WatchQueues(devices func() []snapshot.Device) (stop func() error, err error) {
	if o == nil || o.meters == nil {
		return func() error { return nil }, nil
	}
	defer blameProvider(&err)
	return o.meters.watchQueues(devices)
}

// A Moment is a reading of the monotonic clock. Zero means never.
type Moment int64

// Now reads one clock, where time.Now reads two.
func (o *Observer) Now() Moment { return Moment(time.Since(o.epoch)) + 1 }

// An Event is an op, one rank's call of a round, or a call to an actor, that has ended.
type Event struct {
	Round bool
	Name  string // of the op or the collective
	Began Moment // zero for an op that never started
	Bytes int    // of an op's outputs, or that a call brought
	Err   error

	// Of an op. A label stands for a name in metrics, and no user chose it.
	Device, DeviceLabel, NameLabel string

	// Of a call to a user's actor, whose Name is as in Server.Push.
	Actor string

	// Of a round.
	Key       string
	Rank      int
	Last      int                // who arrived last, or -1
	Missing   []int              // at a failure, or from a quorum
	ProcessOf func(rank int) int // nil in one process

	end  time.Time
	took time.Duration
	kind string // of Err
}

// Ended reports e. ctx is the caller's, and may have ended. It keeps no part of e.
func (o *Observer) Ended(ctx context.Context, e *Event) {
	// This may be an actor's goroutine, where a panic in a user's handler or
	// provider would leave the op's waiters waiting.
	defer func() { _ = recover() }()

	if e.end = time.Now(); e.Began != 0 {
		e.took = e.end.Sub(o.epoch) - time.Duration(e.Began-1)
	}
	e.kind = kindOf(e.Err)
	if o.recorder != nil {
		o.recorder.add(e)
	}
	if o.meters != nil {
		o.meters.record(ctx, e)
	}
	if o.tracer != nil {
		o.span(ctx, e)
	}
	if o.logger != nil {
		o.log(ctx, e)
	}
}
