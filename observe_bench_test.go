package troupe_test

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
)

// BenchmarkObserved gives what each kind of observability adds to the smallest op
// and to one rank's call. An engine with it and one without take turns in
// batches, and their median batches are compared.
func BenchmarkObserved(b *testing.B) {
	logger := func(level slog.Level) troupe.Option {
		return troupe.WithLogger(slog.New(slog.NewJSONHandler(io.Discard, &slog.HandlerOptions{Level: level})))
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()))
	sampled, span := tracers.Tracer("bench").Start(b.Context(), "request")
	defer span.End()
	for _, c := range []struct {
		name   string
		option troupe.Option
		ctx    context.Context
	}{
		{"Nothing", troupe.Option{}, b.Context()},
		{"ProfileLabels", troupe.ProfileLabels(), b.Context()},
		{"LoggerAtInfo", logger(slog.LevelInfo), b.Context()},
		{"LoggerAtDebug", logger(slog.LevelDebug), b.Context()},
		{"FlightRecorder", troupe.WithFlightRecorder(1024), b.Context()},
		{"Metrics", troupe.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))), b.Context()},
		{"SpansUnsampled", troupe.WithTracerProvider(tracers), b.Context()},
		{"SpansSampled", troupe.WithTracerProvider(tracers), sampled},
	} {
		b.Run("Op/"+c.name, func(b *testing.B) { compare(b, smallOp(c.ctx, b), smallOp(c.ctx, b, c.option)) })
		b.Run("Call/"+c.name, func(b *testing.B) { compare(b, smallCall(c.ctx, b), smallCall(c.ctx, b, c.option)) })
	}
}

func smallOp(ctx context.Context, b *testing.B, opts ...troupe.Option) func() error {
	f := enginetest.New(b, opts...)
	s := f.Stream(ctx).On(f.P)
	x := enginetest.Nums(s, 3, -2)
	return func() error { return ops.Mul(s, x, x).Wait(ctx) }
}

// smallCall has a group of one, so that no wait for a peer hides the cost.
func smallCall(ctx context.Context, b *testing.B, opts ...troupe.Option) func() error {
	f := enginetest.New(b, opts...)
	group, err := f.Engine.NewGroup(1)
	f.OK(err)
	x := []float32{1}
	return func() error { return collectives.AllReduce(ctx, group.Rank(0), x, x, collectives.Sum) }
}

func compare(b *testing.B, off, on func() error) {
	const batch = 100
	var times [2][]time.Duration
	for b.Loop() {
		for side, work := range []func() error{off, on} {
			began := time.Now()
			for range batch {
				if err := work(); err != nil {
					b.Fatal(err)
				}
			}
			times[side] = append(times[side], time.Since(began))
		}
	}
	median := func(side int) float64 {
		slices.Sort(times[side])
		return float64(times[side][len(times[side])/2]) / batch
	}
	allocations := func(work func() error) float64 { return testing.AllocsPerRun(batch, func() { _ = work() }) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(0), "ns-off")
	b.ReportMetric(median(1)-median(0), "ns-added")
	b.ReportMetric(allocations(on)-allocations(off), "allocs-added")
}
