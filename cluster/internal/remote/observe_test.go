package remote_test

import (
	"fmt"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
)

// An observed engine has every kind of observability.
type observed struct {
	*Fixture
	reader  *sdkmetric.ManualReader
	spans   *tracetest.SpanRecorder
	tracers *sdktrace.TracerProvider
}

func newObserved(t *testing.T) *observed {
	o := &observed{reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	o.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(o.spans))
	o.Fixture = New(t, troupe.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(o.reader))),
		troupe.WithTracerProvider(o.tracers), troupe.WithFlightRecorder(64), troupe.ProfileLabels())
	return o
}

// observedSite returns a client and its two workers, by task.
func observedSite(t *testing.T, limit int64) (*site, []*observed) {
	all := []*observed{newObserved(t), newObserved(t), newObserved(t)}
	s := emptySite(all[0].Fixture)
	for task := 1; task <= 2; task++ {
		w, err := cluster.Serve(s.Context(), all[task].Engine, cluster.WorkerConfig{Listen: "127.0.0.1", Secret: s.config.Secret, MemoryLimit: limit})
		s.OK(err)
		s.workers[task], s.addrs[task] = w, w.Addr()
	}
	s.connect()
	return s, all
}

// counters lists the sums, one to a line.
func (o *observed) counters() string {
	var all metricdata.ResourceMetrics
	o.OK(o.reader.Collect(o.Context(), &all))
	var text strings.Builder
	for _, m := range all.ScopeMetrics[0].Metrics {
		sum, _ := m.Data.(metricdata.Sum[int64])
		for _, p := range sum.DataPoints {
			fmt.Fprintf(&text, "%s{%s} %d\n", m.Name, p.Attributes.Encoded(attribute.DefaultEncoder()), p.Value)
		}
	}
	return strings.ReplaceAll(text.String(), "troupe.", "")
}

func (o *observed) report() string {
	w := httptest.NewRecorder()
	o.Engine.DebugHandler().ServeHTTP(w, httptest.NewRequest("GET", "/?format=json", nil))
	return w.Body.String()
}

func (s *site) says(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("there is no %q in:\n%s", part, text)
		}
	}
}

func TestTheClientAndItsWorkersEachReportTheirSide(t *testing.T) {
	s, all := observedSite(t, 0)
	client, worker := all[0], all[1]
	ctx, parent := client.tracers.Tracer("test").Start(s.Context(), "request")
	one, both := s.Stream(ctx).On(cpu(1)), s.Stream(ctx).On(s.Parallel(cpu(1), cpu(2)))
	s.Reads(ops.Neg(one, M(one)), "float32[2 2] [[-1 -2] [-3 -4]]")
	s.Reads(ops.AllReduce(both, Num(both, 1), collectives.Sum), "float32 2")
	s.Reads(variable(both, 3).Read(both), "float32 3")
	s.Fails(through(one, Num(one, 1), func(*ops.KernelContext) error { panic("broken") }), troupe.ErrInternal)

	s.says(client.counters(), "op.output.size{device.name=remote,op.name=Neg} 16\n", "op.output.size{device.name=PARALLEL:1,op.name=AllReduce} 8\n",
		"op.failures{error.type=internal,device.name=remote,op.name=custom} 1\n", "device.queue.size{device.name=remote} 0\n")
	s.says(worker.counters(), "op.output.size{device.name=CPU:0,op.name=Neg} 16\n", "round.input.size{collective.name=all-reduce} 4\n",
		"op.failures{error.type=internal,device.name=CPU:0,op.name=custom} 1\n")
	if text := client.counters() + worker.counters(); strings.Contains(text, "localhost") || strings.Contains(text, "Probe") {
		t.Errorf("a name that the user chose is in:\n%s", text)
	}
	s.says(client.report(), `"op":"Neg","device":"`+cpu(1)+`"`, "broken")
	s.says(worker.report(), `"op":"Neg","device":"CPU:0"`, `"collective":"all-reduce"`, "broken")

	var spans strings.Builder
	for _, span := range client.spans.Ended() {
		labels := attribute.NewSet(span.Attributes()...)
		device, _ := labels.Value("troupe.device.name")
		fmt.Fprintln(&spans, span.Name(), device.AsString(), span.Status().Code, span.Parent().Equal(parent.SpanContext()))
	}
	s.says(spans.String(), "Neg "+cpu(1)+" Unset true\n", "AllReduce PARALLEL:1 Unset true\n", "Probe "+cpu(1)+" Error true\n")
	if n := len(worker.spans.Ended()); n != 0 {
		t.Errorf("the worker made %d spans, though no trace reaches it", n)
	}
}

func TestAWorkersPageNamesTheReplicaThatIsLate(t *testing.T) {
	s, all := observedSite(t, 0)
	both := s.across()
	x := ops.ReplicaIndex(both)
	s.OK(x.Wait(s.Context()))
	late := s.block(cpu(2))
	sum := ops.AllReduce(both, x, collectives.Sum)
	s.eventually("the round is open on the first worker", func() bool {
		return strings.Contains(all[1].report(), `"group_size":2,"arrived_ranks":[0],"missing_ranks":[1]`)
	})
	s.says(all[0].report(), `"open_rounds":[]`, `{"name":"`+cpu(2)+`","busy":false,"queued":0,"started_ops":1}`)

	s.OK(s.workers[2].Close())
	<-late.cancelled
	s.Fails(sum, troupe.ErrUnavailable)
	s.says(all[0].counters(), "device.name=PARALLEL:1,op.name=AllReduce} 1\n")
}

func TestAnOpThatWaitsForRoomHasNotFailed(t *testing.T) {
	s, all := observedSite(t, 8*mebibyte)
	garbage := mebibytes(s.at(1), 3) // too little for the worker to ask for a collection unprompted
	s.OK(garbage.Wait(s.Context()))
	runtime.KeepAlive(garbage)
	s.OK(mebibytes(s.at(1), 6).Wait(s.Context()))
	if text := all[1].counters(); strings.Contains(text, "failures") {
		t.Errorf("the worker reports:\n%s", text)
	}
}
