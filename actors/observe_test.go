package actors_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/actors"
	"github.com/troupe-engine/troupe/internal/testkit/actortest"
)

func TestCallsShowInMetricsSpansLogsAndTheDebugPage(t *testing.T) {
	reader, spans, logged := sdkmetric.NewManualReader(), tracetest.NewSpanRecorder(), new(bytes.Buffer)
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	eng, sys, board := newSystem(t, troupe.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))),
		troupe.WithTracerProvider(tracers), troupe.WithFlightRecorder(8), troupe.WithLogger(slog.New(slog.NewTextHandler(logged, nil))))
	ctx, parent := tracers.Tracer("test").Start(actortest.Context(t), "request")
	const name = "<b>bold"
	r, err := actors.Spawn[Probe](ctx, sys, name, "")
	must(t, err)
	must(t, actors.Tell(ctx, r, (*Probe).Fail, "panic"))
	must(t, errOf(actors.Call(ctx, r, (*Probe).Append, 1)))
	actors.Start(ctx, r, (*Probe).Block, None{})
	actors.Start(ctx, r, (*Probe).Append, 2)
	actortest.Next(t, board.Entered)

	var all metricdata.ResourceMetrics
	must(t, reader.Collect(ctx, &all))
	var series []string
	for _, m := range all.ScopeMetrics[0].Metrics {
		add := func(labels attribute.Set, value any) {
			if strings.HasPrefix(m.Name, "troupe.actor") {
				series = append(series, fmt.Sprintln(m.Name, labels.Encoded(attribute.DefaultEncoder()), value))
			}
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Value)
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Count)
			}
		}
	}
	slices.Sort(series)
	equal(t, strings.Join(series, ""), `troupe.actor.call.duration error.type=internal,troupe.actor.method=Probe.Fail 1
troupe.actor.call.duration troupe.actor.method=Probe.Append 1
troupe.actor.call.failures error.type=internal,troupe.actor.method=Probe.Fail 1
troupe.actor.count troupe.actor.type=Probe 1
troupe.actor.failures troupe.actor.outcome=restarted,troupe.actor.type=Probe 1
troupe.actor.queue.size troupe.actor.type=Probe 1
`)

	var ended []string
	for _, s := range spans.Ended() {
		ended = append(ended, fmt.Sprint(s.Name(), " ", s.Status().Code, " ", s.Attributes()[0].Value.AsString(), " ", s.Parent().Equal(parent.SpanContext())))
	}
	equal(t, ended, "[Probe.Fail Error <b>bold true Probe.Append Unset <b>bold true]")

	get := func(query string) string {
		w := httptest.NewRecorder()
		eng.DebugHandler().ServeHTTP(w, httptest.NewRequest("GET", "/"+query, nil))
		return w.Body.String()
	}
	var report struct {
		Actors   struct{ Listed []map[string]any }
		Problems []struct{ Method, Actor string }
	}
	must(t, json.Unmarshal([]byte(get("?format=json")), &report))
	equal(t, report, "{{[map[method:Block name:<b>bold queued:1 restarts:1 state:busy]]} [{Probe.Fail <b>bold}]}")
	if page := get(""); strings.Contains(page, name) || strings.Count(page, "&lt;b&gt;bold") < 3 {
		t.Errorf("the page does not show the name as text:\n%s", page)
	}

	must(t, sys.Close())
	for _, want := range []string{`msg="actor call failed" method=Probe.Fail`, `msg="actor failed" actor=<b>bold outcome=restarted`} {
		if !strings.Contains(logged.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, logged)
		}
	}
}
