package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/observe/snapshot"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// A logLines is a logger's output, as text.
type logLines chan string

func newLog() (logLines, troupe.Option) {
	lines := make(logLines, 1024)
	return lines, troupe.WithLogger(slog.New(slog.NewTextHandler(lines, nil)))
}

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- strings.ReplaceAll(string(line), `\"`, `"`):
	default:
	}
	return len(line), nil
}

// want waits for the next record with that message, which must have all the words.
func (l logLines) want(t *testing.T, message string, words ...string) {
	t.Helper()
	for ctx := ct.Context(t); ; {
		select {
		case line := <-l:
			if !strings.Contains(line, message) {
				continue
			}
			for _, w := range words {
				if !strings.Contains(line, w) {
					t.Errorf("%q does not say %q", line, w)
				}
			}
			return
		case <-ctx.Done():
			t.Fatalf("%q was not logged", message)
		}
	}
}

func clusterMetrics(t *testing.T, reader metric.Reader) map[string]int64 {
	var all metricdata.ResourceMetrics
	must(t, reader.Collect(t.Context(), &all))
	values := map[string]int64{}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			gauge, _ := m.Data.(metricdata.Gauge[int64])
			for _, p := range gauge.DataPoints {
				values[m.Name+" "+p.Attributes.Encoded(attribute.DefaultEncoder())] = p.Value
			}
		}
	}
	return values
}

func debugPage(e *troupe.Engine, query string) string {
	page := httptest.NewRecorder()
	e.DebugHandler().ServeHTTP(page, httptest.NewRequest("GET", "/"+query, nil))
	return page.Body.String()
}

func TestAProcessKeepsItsNumberWhenItsRankChanges(t *testing.T) {
	configs, ctx := ct.Configs(t, 3, func(c *cluster.Config) { c.HeartbeatLimit = time.Hour }), ct.Context(t)
	lines, logger := newLog()
	reader := metric.NewManualReader()
	engine := ct.Engine(t, logger, troupe.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))))
	leaving, victim := startJoin(t, configs[1]), ct.Start(t, configs[2])
	n, err := cluster.Join(ctx, engine, configs[0])
	must(t, err)
	ct.Succeed(victim)
	was := n.Members()[2]
	joined(t, leaving).Close()
	ct.Tell(ct.Regroup, victim)
	regroup(t, n)
	ct.Succeed(victim)
	victim.Kill()

	name := fmt.Sprintf("process 2 at %q", was.Addr)
	lost := nextEvent(t, n, cluster.EventLost, 2)
	wantError(t, ct.CheckSum(ctx, n.Rank()), collectives.ErrPeerLost, name)
	lines.want(t, "peer lost", "process=0", "peer=2", name)
	was.Rank, was.State = 1, cluster.MemberLost
	if !reflect.DeepEqual(lost.Member, was) || was.String() != name || was.Size != 3 {
		t.Errorf("the event has %#v, want %#v", lost.Member, was)
	}

	waiting := startJoin(t, extra(configs[1], 3))
	nextEvent(t, n, cluster.EventNewcomers, 2)
	if m := n.Members(); len(m) != 2 || !reflect.DeepEqual(m[1], was) || m[0].State != cluster.MemberPresent {
		t.Errorf("the members are %#v", m)
	}
	const own = "troupe.node.process=0"
	if got, want := clusterMetrics(t, reader), map[string]int64{
		"troupe.cluster.generation " + own: 2, "troupe.cluster.healthy " + own: 1, "troupe.cluster.newcomers " + own: 1,
		"troupe.cluster.members troupe.member.process=0,troupe.member.state=present," + own: 1,
		"troupe.cluster.members troupe.member.process=1,troupe.member.state=left," + own:    1,
		"troupe.cluster.members troupe.member.process=2,troupe.member.state=lost," + own:    1,
	}; !maps.Equal(got, want) {
		t.Errorf("the metrics are %v", got)
	}
	var report struct{ Nodes []snapshot.Node }
	must(t, json.Unmarshal([]byte(debugPage(engine, "?format=json")), &report))
	if got := report.Nodes[0]; got.Generation != 2 || got.Members[1].ID != was.ID || !slices.Equal(got.Members[1].Ranks, []int{1}) || len(got.Members) != 3 {
		t.Errorf("the debug page has %+v", got)
	}
	if page := debugPage(engine, ""); !strings.Contains(page, "<strong>lost</strong>") || !strings.Contains(page, "process 2 at &#34;"+was.Addr) {
		t.Errorf("the debug page is\n%s", page)
	}

	regroup(t, n)
	joined(t, waiting)
	n.Close()
	var got []string
	for e := range n.Events(ctx) {
		got = append(got, fmt.Sprint(e.Generation, " ", e.Kind, " ", e.Member.Process+e.Count))
	}
	if want := []string{"1 began 3", "1 joined 0", "1 joined 1", "1 joined 2", "1 left 1", "2 began 2", "2 lost 2",
		"2 newcomers 1", "3 began 2", "3 joined 3", "3 out 0"}; !slices.Equal(got, want) {
		t.Errorf("the events are %q", got)
	}
	wantError(t, n.Health(), troupe.ErrFailedPrecondition, "closed")
	if left := clusterMetrics(t, reader); len(left) > 0 || !strings.Contains(debugPage(engine, "?format=json"), `"nodes":[]`) {
		t.Errorf("a closed node is still shown, with the metrics %v", left)
	}
}

func TestASlowReaderOfEventsIsToldWhatItMissed(t *testing.T) {
	n := ct.Join(t, ct.Configs(t, 1, nil))[0]
	nextEvent(t, n, cluster.EventJoined, 1)
	ctx, cancel := context.WithCancel(ct.Context(t))
	defer cancel()
	var got []string
	for e := range n.Events(ctx) {
		switch got = append(got, e.String()); len(got) {
		case 1:
			n.AddEvents(1030)
		case 3:
			cancel()
		}
	}
	if want := []string{"generation 1 began, of size 1", "missed: 7", "newcomers: 7"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	var noContext context.Context
	for _, e := range slices.Concat(slices.Collect(n.Events(noContext)), slices.Collect(new(cluster.Node).Events(ctx))) {
		wantError(t, e.Err, troupe.ErrInvalidArgument)
	}
}

func TestRefusedJoinsAreLoggedAtABoundedRate(t *testing.T) {
	lines, logger := newLog()
	configs := ct.Configs(t, 1, nil)
	n := ct.Join(t, configs, logger)[0]
	wrong := extra(configs[0], 1)
	wrong.Plaintext = true
	began := time.Now()
	for range 3 {
		_, err := startJoin(t, wrong)()
		wantError(t, err, troupe.ErrInvalidArgument)
	}
	lines.want(t, "join refused", "process=0", "process 1 at", "Plaintext")
	n.Close()
	for len(lines) > 0 && time.Since(began) < 10*time.Second {
		if line := <-lines; strings.Contains(line, "join refused") {
			t.Errorf("it was logged again: %s", line)
		}
	}
}

// A wait is long after the heartbeat limit. Process 0 is alone or waits for itself, or
// nobody has a lease yet, so a short limit loses nobody.
func TestLongWaitsAreLoggedWithWhomTheyAwait(t *testing.T) {
	hasty := func(c *cluster.Config) { c.HeartbeatLimit = 100 * time.Millisecond }
	for rank, awaited := range []string{"process 1 to join", "to serve the rendezvous"} {
		t.Run("join", func(t *testing.T) {
			lines, logger := newLog()
			engine, cfg := ct.Engine(t, logger), ct.Configs(t, 2, hasty)[rank]
			inBackground(t, func(ctx context.Context) error { _, err := cluster.Join(ctx, engine, cfg); return err })
			lines.want(t, "still waiting", "call=Join", awaited)
		})
	}
	t.Run("drain", func(t *testing.T) {
		lines, logger := newLog()
		n := ct.Join(t, ct.Configs(t, 1, func(c *cluster.Config) { hasty(c); c.Rolling = true }), logger)[0]
		hold(t, n)
		inBackground(t, n.Drain)
		lines.want(t, "still waiting", "call=Drain", "process 0 at", "to let go of generation 1")
	})
	t.Run("regroup", func(t *testing.T) {
		lines, logger := newLog()
		n := ct.Join(t, ct.Configs(t, 1, func(c *cluster.Config) { hasty(c); c.MinSize = 2 }), logger)[0]
		n.SetWaitLimit(time.Millisecond)
		wantError(t, n.RegroupPatiently(t.Context()), context.DeadlineExceeded, "the minimum is 2")
		lines.want(t, "still waiting", "call=Regroup", "newcomers")
	})
}

func TestAPatientRegroupWaitsForARunningProcessPastTheLimit(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	lines, logger := newLog()
	nodes := ct.Join(t, ct.Configs(t, 2, func(c *cluster.Config) { c.HeartbeatLimit = 2 * time.Second }), logger)
	nodes[0].SetWaitLimit(time.Millisecond)
	regrouped := inBackground(t, func(context.Context) error { return nodes[0].RegroupPatiently(t.Context()) })
	lines.want(t, "still waiting", "process 1 at", "to regroup")
	regroup(t, nodes[1])
	must(t, regrouped())
}

type panicking struct{}

func (panicking) Write([]byte) (int, error) { panic("mine") }

func TestALoggerThatPanicsStopsNoChangeOfMembers(t *testing.T) {
	nodes := ct.Join(t, ct.Configs(t, 2, ct.Rolling), troupe.WithLogger(slog.New(slog.NewTextHandler(panicking{}, nil))))
	must(t, nodes[1].Drain(ct.Context(t)))
	nextEvent(t, nodes[0], cluster.EventLeft, 1)
	wantProcesses(t, nodes[0], 2, 0)
}
