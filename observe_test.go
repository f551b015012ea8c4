package troupe_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/devices/logging"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/ops/graph"
	"github.com/troupe-engine/troupe/tensor"
)

// metered returns an engine, and a function that gives its metrics one to a line.
func metered(t *testing.T) (*enginetest.Fixture, func() string) {
	reader := sdkmetric.NewManualReader()
	f := enginetest.New(t, troupe.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	return f, func() string {
		var all metricdata.ResourceMetrics
		f.OK(reader.Collect(t.Context(), &all))
		var lines []string
		add := func(name string, labels attribute.Set, value any) {
			lines = append(lines, fmt.Sprintf("%s{%s} %v\n", name, labels.Encoded(attribute.DefaultEncoder()), value))
		}
		for _, scope := range all.ScopeMetrics {
			for _, m := range scope.Metrics {
				switch data := m.Data.(type) {
				case metricdata.Sum[int64]:
					for _, p := range data.DataPoints {
						add(m.Name, p.Attributes, p.Value)
					}
				case metricdata.Histogram[float64]:
					for _, p := range data.DataPoints {
						add(m.Name, p.Attributes, fmt.Sprintf("%d in %vs", p.Count, p.Sum))
					}
				}
			}
		}
		slices.Sort(lines)
		return strings.ReplaceAll(strings.Join(lines, ""), "troupe.", "")
	}
}

func says(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("there is no %q in:\n%s", part, text)
		}
	}
}

func omits(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("there is %q in:\n%s", part, text)
		}
	}
}

// staggered has each rank call f after its delay, in seconds.
func staggered(ctx context.Context, f *enginetest.Fixture, delays []int, call func(context.Context, *collectives.Rank) error) error {
	group, err := f.Engine.NewGroup(len(delays))
	f.OK(err)
	return group.Run(ctx, func(ctx context.Context, r *collectives.Rank) error {
		time.Sleep(time.Duration(delays[r.ID()]) * time.Second)
		return call(ctx, r)
	})
}

func sumTwo(ctx context.Context, r *collectives.Rank) error {
	x := []float32{1, 2}
	return collectives.AllReduce(ctx, r, x, x, collectives.Sum, collectives.Key("chosen key"))
}

func gatherFromTwo(ctx context.Context, r *collectives.Rank) error {
	_, err := collectives.Gather(ctx, r, []int8{1}, 0, collectives.Key("chosen key"), collectives.Quorum(2, 2*time.Second, nil))
	return err
}

func sleepASecond(*ops.KernelContext) error {
	time.Sleep(time.Second)
	return nil
}

var errKernel = errors.New("the kernel\nfailed")

func failKernel(*ops.KernelContext) error { return errKernel }

func TestMetricsOfOps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, metrics := metered(t)
		x := enginetest.Nums(f.SP, 1, 2)
		slow := enginetest.Through(f.SP, x, sleepASecond)
		f.OK(ops.AllReduce(f.SP, slow, collectives.Sum).Wait(t.Context()))
		f.Fails(ops.Neg(f.S, enginetest.Through(f.S, enginetest.Num(f.S, 1), failKernel)), errKernel)
		f.Fails(ops.MatMul(f.S, enginetest.Num(f.S, 1), enginetest.M(f.S)), troupe.ErrInvalidArgument)
		f.Fails(ops.Abs(f.S.On("CPU:9"), x), troupe.ErrInvalidArgument)
		text := metrics()
		says(t, text,
			"op.duration{device.name=PARALLEL:0,op.name=custom} 1 in 1s\n",
			"op.duration{device.name=PARALLEL:0,op.name=AllReduce} 1 in 0s\n", // the wait for its input is not its own
			"op.output.size{device.name=PARALLEL:0,op.name=AllReduce} 8\n",
			"round.duration{collective.name=all-reduce} 2 in 0s\n",
			"op.duration{error.type=_OTHER,device.name=CPU:0,op.name=custom} 1 in 0s\n", // apart from the successes
			"op.failures{error.type=_OTHER,device.name=CPU:0,op.name=custom} 1\n",
			"op.failures{error.type=invalid_argument,device.name=CPU:0,op.name=MatMul} 1\n",
			"op.failures{error.type=invalid_argument,device.name=none,op.name=Abs} 1\n")
		omits(t, text, "Neg", "duration{error.type=invalid_argument,device.name=none")

		f.Hold("CPU:3")
		for range 5 {
			ops.Neg(f.S.On("CPU:3"), enginetest.Num(f.S, 1))
		}
		says(t, metrics(), "device.queue.size{device.name=CPU:3} 5\n", "device.queue.size{device.name=CPU:2} 0\n")
		f.OK(f.Engine.Close())
		omits(t, metrics(), "device.queue.size")
	})
}

func TestMetricsOfRounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, metrics := metered(t)
		f.OK(staggered(t.Context(), f, []int{0, 3, 1}, sumTwo))
		says(t, metrics(), "round.duration{collective.name=all-reduce} 3 in 5s\n", "round.input.size{collective.name=all-reduce} 24\n", "round.last_arrivals{round.awaited_rank=1} 3\n")

		f.OK(staggered(t.Context(), f, []int{0, 5, 1}, gatherFromTwo))
		says(t, metrics(), "round.absences{round.awaited_rank=1} 1\n", "round.last_arrivals{round.awaited_rank=2} 2\n", "round.failures{error.type=left_out,collective.name=gather} 1\n")

		group, err := f.Engine.NewGroup(300)
		f.OK(err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		f.Is(collectives.Barrier(ctx, group.Rank(1)), context.DeadlineExceeded)
		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		f.Is(collectives.Barrier(ctx, group.Rank(0), collectives.Key("makes nobody absent")), context.Canceled)
		text := metrics()
		says(t, text, "round.failures{error.type=deadline_exceeded,collective.name=barrier} 1\n",
			"round.absences{round.awaited_rank=1} 1\n", "round.absences{round.awaited_rank=255} 1\n", "round.absences{round.awaited_rank=other} 44\n")
		omits(t, text, "collective.name=run", "rank=256")
	})
}

func TestMetricsOfSendsAndReceives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, metrics := metered(t)
		f.OK(staggered(t.Context(), f, []int{0, 2}, func(ctx context.Context, r *collectives.Rank) error {
			if r.ID() == 0 {
				_, err := collectives.SendReceive(ctx, r, []int32{1, 2}, 1, []int32{0}, 1)
				return err
			}
			_, _, err := collectives.ReceiveAny[int32](ctx, r)
			return errors.Join(err, collectives.Send(ctx, r, []int32{3}, 0))
		}))
		says(t, metrics(), "round.duration{collective.name=send/receive} 4 in 4s\n", "round.input.size{collective.name=send/receive} 12\n")

		group, err := f.Engine.NewGroup(2)
		f.OK(err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _, err = collectives.ReceiveAny[int32](ctx, group.Rank(0))
		f.Is(err, context.DeadlineExceeded)
		_, err = collectives.ReceiveInto(ctx, group.Rank(0), []int32{0}, 1)
		f.Is(err, context.DeadlineExceeded)
		says(t, metrics(), "round.failures{error.type=deadline_exceeded,collective.name=send/receive} 2\n")
	})
}

func TestNoChosenNameIsAMetricLabel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, metrics := metered(t)
		f.OK(f.Engine.AddDevice("CHOSEN:0", logging.New(slog.New(slog.DiscardHandler))))
		x := enginetest.Num(f.S, 1)
		f.OK(enginetest.Through(f.S.On("CHOSEN:0"), x, sleepASecond).Wait(t.Context()))
		f.Fails(enginetest.Through(f.S.On("chosen"), x, sleepASecond), troupe.ErrInvalidArgument)
		f.OK(staggered(t.Context(), f, []int{0, 1}, sumTwo))
		function, err := graph.Trace("chosen", []ops.Spec{{DType: tensor.Float32}}, func(d ops.Dispatcher, in []ops.Handle) []ops.Handle {
			return []ops.Handle{ops.Neg(d, ops.Square(d, in[0]))}
		})
		f.OK(err)
		f.Reads(function.Call(f.S, x)[0], "float32 -1")
		f.Fails(function.Call(f.S, enginetest.M(f.S))[0], troupe.ErrInvalidArgument)
		text := metrics()
		says(t, text, "op.duration{device.name=custom,op.name=custom} 1", "op.duration{device.name=CPU:0,op.name=function} 1",
			"op.failures{error.type=invalid_argument,device.name=none,op.name=function} 1\n")
		omits(t, strings.ToLower(text), "chosen", "hook")
	})
}

func TestSpansAreChildrenOfTheCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(ended))
		f := enginetest.New(t, troupe.WithTracerProvider(provider))
		f.OK(ops.Neg(f.S, enginetest.Num(f.S, 1)).Wait(t.Context())) // which has no parent

		ctx, parent := provider.Tracer("test").Start(t.Context(), "request")
		began, s := time.Now(), f.Stream(ctx)
		f.Fails(enginetest.Through(s, enginetest.Through(s, enginetest.Num(s, 1), sleepASecond), failKernel), errKernel)
		f.OK(staggered(ctx, f, []int{0, 5, 1}, gatherFromTwo))

		var got []string
		for _, span := range ended.Ended() {
			if !span.Parent().Equal(parent.SpanContext()) {
				t.Errorf("%s has the parent %v", span.Name(), span.Parent())
			}
			labels := attribute.NewSet(span.Attributes()...)
			got = append(got, fmt.Sprint(span.Name(), " ", span.StartTime().Sub(began), span.EndTime().Sub(began), span.Status().Code, " ",
				strings.ReplaceAll(labels.Encoded(attribute.DefaultEncoder()), "troupe.", "")))
		}
		slices.Sort(got)
		if want := []string{
			"Hook 0s 1s Unset device.name=CPU:0,op.output.size=4",
			"Hook 1s 1s Error error.type=_OTHER,device.name=CPU:0,op.output.size=0",
			"gather 1s 3s Unset round.input.size=1,round.key=chosen key,round.last_rank=2,round.missing_ranks=[1],round.rank=0",
			"gather 2s 3s Unset round.input.size=1,round.key=chosen key,round.last_rank=2,round.rank=2",
			"gather 6s 6s Unset error.type=left_out,round.input.size=1,round.key=chosen key,round.rank=1",
		}; !slices.Equal(got, want) {
			t.Errorf("got the spans\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

func TestSpansHoldOnlyValidUTF8(t *testing.T) {
	ended := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(ended))
	f := enginetest.New(t, troupe.WithTracerProvider(provider))
	ctx, _ := provider.Tracer("test").Start(t.Context(), "request")
	s, binary := f.Stream(ctx), errors.New("error \xff")
	f.Fails(enginetest.Through(s, enginetest.Num(s, 1), func(*ops.KernelContext) error { return binary }), binary)
	f.OK(staggered(ctx, f, []int{0}, func(ctx context.Context, r *collectives.Rank) error {
		return collectives.Barrier(ctx, r, collectives.Key("key \xff"))
	}))
	var text string
	for _, span := range ended.Ended() {
		text += span.Status().Description
		for _, a := range span.Attributes() {
			text += a.Value.AsString()
		}
	}
	says(t, text, "error \uFFFD", "key \uFFFD")
}

func TestLogLevels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		f := enginetest.New(t, troupe.WithLogger(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug}))))
		f.Fails(enginetest.Through(f.S, ops.Neg(f.S, enginetest.Num(f.S, 1)), failKernel), errKernel)
		f.OK(staggered(t.Context(), f, []int{0, 5, 1}, gatherFromTwo))
		f.Hold("CPU:1")
		f.OK(f.Engine.Close())
		says(t, out.String(),
			`level=DEBUG msg="op ended" op=Neg device=CPU:0 duration=0s bytes=4`,
			`level=WARN msg="op failed" op=Hook device=CPU:0 duration=0s bytes=0 error_type=_OTHER error="Hook on CPU:0: the kernel\nfailed"`,
			`level=INFO msg="round went on without some ranks" collective=gather key="chosen key" rank=0 duration=2s bytes=1 missing_ranks=[1]`,
			`level=DEBUG msg="op ended" op=Hook device=CPU:1 duration=0s bytes=0 error_type=canceled`)
	})
}

type panickingWriter struct{}

func (panickingWriter) Write([]byte) (int, error) { panic("the log is broken") }

type panickingProvider struct{ metric.MeterProvider }

func TestABrokenObserverFailsNoOp(t *testing.T) {
	f := enginetest.New(t, troupe.WithLogger(slog.New(slog.NewTextHandler(panickingWriter{}, nil))))
	f.Fails(enginetest.Through(f.S, enginetest.Num(f.S, 1), failKernel), errKernel)
	f.Holds(ops.Neg(f.S, enginetest.Num(f.S, 1)), "-1")

	_, err := troupe.New(troupe.WithMeterProvider(panickingProvider{}))
	f.Is(err, troupe.ErrInvalidArgument, "OpenTelemetry")
}

func TestProfileLabels(t *testing.T) {
	labelsWhileHeld := func(opts ...troupe.Option) string {
		f := enginetest.New(t, opts...)
		defer f.Engine.Close()
		pprof.Do(t.Context(), pprof.Labels("request", "first"), func(context.Context) { f.Hold("CPU:2") })
		var profile strings.Builder
		f.OK(pprof.Lookup("goroutine").WriteTo(&profile, 1))
		omits(t, profile.String(), `"request"`) // the device's goroutine outlives the request that started it
		return profile.String()
	}
	says(t, labelsWhileHeld(troupe.ProfileLabels()), `labels: {"troupe.device":"CPU:2", "troupe.op":"Hook"}`)
	omits(t, labelsWhileHeld(), "labels:")
}
