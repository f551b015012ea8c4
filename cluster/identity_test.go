package cluster_test

import (
	"context"
	"maps"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
)

// Rank 1 is process 1, and then process 2. It never comes.
func TestRoundsNameTheProcessOfARank(t *testing.T) {
	configs, ctx := ct.Configs(t, 3, nil), ct.Context(t)
	lines, logger := newLog()
	reader := metric.NewManualReader()
	first, second := startJoin(t, configs[1]), startJoin(t, configs[2])
	n, err := cluster.Join(ctx, ct.Engine(t, logger, troupe.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))), configs[0])
	must(t, err)
	gather := func(ctx context.Context, among []int, quorum int) error {
		s, err := collectives.OpenAmong(ctx, n.Rank(), among, nil)
		if err != nil {
			return err
		}
		defer s.Leave(context.Canceled)
		_, err = collectives.Gather(ctx, s.Rank(), []int{1}, 0, collectives.Quorum(quorum, 0, nil))
		return err
	}
	must(t, gather(ctx, []int{0, 1}, 1))
	joined(t, first).Close()
	regroup(t, n, joined(t, second))
	for range 20 {
		must(t, gather(ctx, []int{0, 1}, 1))
	}
	lines.want(t, "quorums keep going on without some ranks", "missing_ranks=[1]", "missing_processes=[2]")

	must(t, collectives.Abort(joined(t, second).Rank(), nil))
	wantError(t, collectives.Barrier(ctx, n.Rank()), context.Canceled, "rank 1 (process 2): ")

	var all metricdata.ResourceMetrics
	must(t, reader.Collect(ctx, &all))
	absences := map[string]int64{}
	for _, m := range all.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == "troupe.round.absences" {
			for _, p := range sum.DataPoints {
				absences[p.Attributes.Encoded(attribute.DefaultEncoder())] = p.Value
			}
		}
	}
	if want := map[string]int64{
		"troupe.round.awaited_process=1,troupe.round.awaited_rank=1": 1,
		"troupe.round.awaited_process=2,troupe.round.awaited_rank=1": 20,
	}; !maps.Equal(absences, want) {
		t.Errorf("the absences are %v", absences)
	}
}
