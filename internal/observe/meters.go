package observe

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// The attributes of metrics. Spans have some of them too.
const (
	opKey         = attribute.Key("troupe.op.name")
	deviceKey     = attribute.Key("troupe.device.name")
	collectiveKey = attribute.Key("troupe.collective.name")
	awaitedKey    = attribute.Key("troupe.round.awaited_rank")    // a string, since some share one
	processKey    = attribute.Key("troupe.round.awaited_process") // likewise
	errorKey      = attribute.Key("error.type")
)

// labelledRanks is how many ranks have a series of their own. The rest share one.
const labelledRanks = 256

// seconds has buckets from 1 µs to 100 s. The SDK's own begin at 5 s.
var seconds = []float64{1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100}

type meters struct {
	meter                  metric.Meter
	ops, rounds, calls     instruments
	crashes                metric.Int64Counter
	lastArrivals, absences metric.Int64Counter
	awaited                sync.Map // awaitedRank to []metric.AddOption
	options                sync.Map // series to *options
}

type instruments struct {
	duration        metric.Float64Histogram
	bytes, failures metric.Int64Counter
}

// A series is a set of labels. None is chosen while a program runs, so there are few.
type series struct {
	round, call        bool
	name, device, kind string
}

// options is a series as the instruments take it. Making one allocates.
type options struct {
	record []metric.RecordOption
	add    []metric.AddOption
}

func newMeters(meter metric.Meter) (*meters, error) {
	var failures []error
	counter := func(name, unit, about string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(about))
		failures = append(failures, err)
		return c
	}
	histogram := func(name, about string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(about), metric.WithExplicitBucketBoundaries(seconds...))
		failures = append(failures, err)
		return h
	}
	m := &meters{
		meter: meter,
		ops: instruments{
			histogram("troupe.op.duration", "Time from an op's inputs being ready to its end."),
			counter("troupe.op.output.size", "By", "Size of the outputs of ops."),
			counter("troupe.op.failures", "{op}", "Ops that failed or were refused."),
		},
		rounds: instruments{
			histogram("troupe.round.duration", "Time from a rank's call to its end."),
			counter("troupe.round.input.size", "By", "Data that ranks brought to rounds that succeeded."),
			counter("troupe.round.failures", "{call}", "Calls that failed."),
		},
		calls: instruments{
			duration: histogram("troupe.actor.call.duration", "Time from sending a message to an actor until it has been handled."),
			failures: counter("troupe.actor.call.failures", "{call}", "Messages to actors that failed."),
		},
		crashes:      counter("troupe.actor.failures", "{failure}", "Failures of actors, by what their supervisor did."),
		lastArrivals: counter("troupe.round.last_arrivals", "{call}", "Calls that succeeded, by the rank that came last to their round."),
		absences:     counter("troupe.round.absences", "{call}", "Calls that failed without a rank, or whose quorum went on without it."),
	}
	return m, errors.Join(failures...)
}

func (m *meters) record(ctx context.Context, e *Event) {
	of, s := &m.ops, series{name: e.NameLabel, device: e.DeviceLabel, kind: e.kind}
	if e.Round {
		of, s = &m.rounds, series{round: true, name: e.Name, kind: e.kind}
		m.recordRanks(ctx, e)
	} else if e.Actor != "" {
		of, s = &m.calls, series{call: true, name: e.Name, kind: e.kind}
	}
	labels := m.optionsOf(s)
	if e.Began != 0 {
		of.duration.Record(ctx, e.took.Seconds(), labels.record...)
	}
	if e.Err != nil {
		of.failures.Add(ctx, 1, labels.add...)
	} else if e.Bytes > 0 {
		of.bytes.Add(ctx, int64(e.Bytes), labels.add...)
	}
}

func (m *meters) recordRanks(ctx context.Context, e *Event) {
	if e.Last >= 0 {
		m.lastArrivals.Add(ctx, 1, m.awaitedOptions(e, e.Last)...)
	}
	if e.kind == canceled || e.kind == leftOut {
		return // the caller did not wait for them, or the root counts them
	}
	for i, rank := range e.Missing { // which ascend
		if rank >= labelledRanks {
			m.absences.Add(ctx, int64(len(e.Missing)-i), m.awaitedOptions(e, rank)...)
			return
		}
		m.absences.Add(ctx, 1, m.awaitedOptions(e, rank)...)
	}
}

// An awaitedRank is a set of labels. Its process is -1 if there is only one.
type awaitedRank struct{ rank, process int }

func (m *meters) awaitedOptions(e *Event, rank int) []metric.AddOption {
	a := awaitedRank{min(rank, labelledRanks), -1}
	if e.ProcessOf != nil {
		if a.process = labelledRanks; rank < labelledRanks {
			a.process = min(e.ProcessOf(rank), labelledRanks)
		}
	}
	if known, ok := m.awaited.Load(a); ok {
		return known.([]metric.AddOption)
	}
	label := func(n int) string {
		if n == labelledRanks {
			return "other"
		}
		return strconv.Itoa(n)
	}
	attrs := []attribute.KeyValue{awaitedKey.String(label(a.rank))}
	if a.process >= 0 {
		attrs = append(attrs, processKey.String(label(a.process)))
	}
	made := []metric.AddOption{metric.WithAttributes(attrs...)}
	m.awaited.Store(a, made)
	return made
}

func (m *meters) optionsOf(s series) *options {
	if known, ok := m.options.Load(s); ok {
		return known.(*options)
	}
	attrs := []attribute.KeyValue{opKey.String(s.name), deviceKey.String(s.device)}
	if s.round {
		attrs = []attribute.KeyValue{collectiveKey.String(s.name)}
	} else if s.call {
		attrs = []attribute.KeyValue{methodKey.String(s.name)}
	}
	if s.kind != "" {
		attrs = append(attrs, errorKey.String(s.kind))
	}
	option := metric.WithAttributes(attrs...)
	made := &options{[]metric.RecordOption{option}, []metric.AddOption{option}}
	m.options.Store(s, made)
	return made
}

// watchQueues uses a sum and not a gauge, so that devices which share a label,
// and engines which share a provider, add up.
func (m *meters) watchQueues(devices func() []snapshot.Device) (stop func() error, err error) {
	queued, err := m.meter.Int64ObservableUpDownCounter("troupe.device.queue.size",
		metric.WithUnit("{message}"), metric.WithDescription("Messages that wait for a device."))
	if err != nil {
		return nil, err
	}
	registration, err := m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		depths := map[string]int{}
		for _, d := range devices() {
			depths[d.Label] += d.Queued
		}
		for label, depth := range depths {
			o.ObserveInt64(queued, int64(depth), metric.WithAttributes(deviceKey.String(label)))
		}
		return nil
	}, queued)
	if err != nil {
		return nil, err
	}
	return registration.Unregister, nil
}
