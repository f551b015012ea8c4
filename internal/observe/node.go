package observe

import (
	"context"
	"errors"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/troupe-engine/troupe/internal/observe/snapshot"
)

// The attributes of a node's metrics.
const (
	nodeKey   = attribute.Key("troupe.node.process")   // who reports
	memberKey = attribute.Key("troupe.member.process") // a string, since some share one
	stateKey  = attribute.Key("troupe.member.state")
)

// labelledMembers is how many process numbers have series of their own.
const labelledMembers = 256

// WatchNode has a node's job measured, until stop is called.
func (o *Observer) WatchNode(node func() snapshot.Node) (stop func(), err error) {
	if o == nil || o.meters == nil {
		return func() {}, nil
	}
	defer blameProvider(&err)
	var failures []error
	gauge := func(name, unit, about string) metric.Int64ObservableGauge {
		g, err := o.meters.meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(about))
		failures = append(failures, err)
		return g
	}
	members := gauge("troupe.cluster.members", "{process}", "Processes of the job, by number and state.")
	generation := gauge("troupe.cluster.generation", "{generation}", "The number of the newest generation.")
	healthy := gauge("troupe.cluster.healthy", "{node}", "1 while the node is a member with a lease and a keeper, and otherwise 0.")
	newcomers := gauge("troupe.cluster.newcomers", "{process}", "Processes that wait for the next generation.")
	if err := errors.Join(failures...); err != nil {
		return nil, err
	}
	registration, err := o.meters.meter.RegisterCallback(func(_ context.Context, to metric.Observer) error {
		n := node()
		self := nodeKey.Int(n.Process)
		own, well := metric.WithAttributes(self), int64(0)
		if n.Problem == "" {
			well = 1
		}
		to.ObserveInt64(generation, int64(n.Generation), own)
		to.ObserveInt64(healthy, well, own)
		to.ObserveInt64(newcomers, int64(n.Newcomers), own)
		for s, count := range countMembers(n.Members) {
			to.ObserveInt64(members, count, metric.WithAttributes(self, memberKey.String(s.process), stateKey.String(s.state)))
		}
		return nil
	}, members, generation, healthy, newcomers)
	if err != nil {
		return nil, err
	}
	return func() {
		defer func() { _ = recover() }() // a provider must not keep a node from closing
		_ = registration.Unregister()
	}, nil
}

type memberSeries struct{ process, state string }

func countMembers(members []snapshot.Member) map[memberSeries]int64 {
	counts := map[memberSeries]int64{}
	for _, m := range members {
		label := "other"
		if m.Process < labelledMembers {
			label = strconv.Itoa(m.Process)
		}
		counts[memberSeries{label, m.State}]++
	}
	return counts
}
