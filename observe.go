package troupe

import (
	"net/http"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/troupe-engine/troupe/internal/observe/debugpage"
)

const maxRecorded = 1 << 16

// WithMeterProvider reports the latency, bytes and failures of ops and rounds,
// the devices' queues, which ranks come last or not at all, and the members and
// health of a node, and calls to actors. No key or name that you chose becomes an
// attribute, but for the types and methods of actors. The default, and nil, is no
// metrics: the global provider is never used.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return Option{func(c *config) { c.observe.Meters = provider }}
}

// WithTracerProvider gives each op and collective call a span, if the context of
// its stream or call has a sampled span to be the parent. Spans end on the
// engine's goroutines, so use a processor that does not block. The default, and
// nil, is no spans: the global provider is never used.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return Option{func(c *config) { c.observe.Tracers = provider }}
}

// ProfileLabels gives each device's goroutine the pprof label troupe.device, and
// a CPU's the label troupe.op too, with the name of the op whose kernel it is running.
// An op that is small enough to run on the goroutine that issues it keeps that
// goroutine's labels.
func ProfileLabels() Option { return Option{func(c *config) { c.profileLabels = true }} }

// WithFlightRecorder keeps the last n ops and collective calls, and apart from
// them the last n that went wrong, for [Engine.DebugHandler] to show. n is at most
// 65,536. The default is 0.
func WithFlightRecorder(n int) Option { return Option{func(c *config) { c.observe.Entries = n }} }

// DebugHandler shows the devices, their queues, each open round with the ranks
// that are missing, a node's members and events, and what [WithFlightRecorder] has kept.
// It answers with a page, or with JSON to the query format=json, at whatever path it is
// mounted. It shows keys, names, addresses and errors to anyone who can reach it, and
// never a tensor's elements.
func (e *Engine) DebugHandler() http.Handler {
	if err := e.check(); err != nil {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		})
	}
	return debugpage.New((*inside)(e).Snapshot, e.rounds.Observer.Record)
}
