//go:build unix

package etcd_test

import (
	"errors"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
)

func TestARollingJobReplacesItsShardsAndItsProcessZero(t *testing.T) {
	configs, ctx := startEtcd(t).configs(3, time.Hour), ct.Context(t)
	for i := range configs {
		configs[i].Rolling = true
	}
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	shards := []*ct.Process{ct.Start(t, configs[1]), ct.Start(t, configs[2])}
	front := ct.Join(t, configs[:1])[0]
	ct.Succeed(shards...)
	ct.Do(ct.Follow, shards...)

	served, stop := ct.Load(t, front, 1)
	served()
	shards[0].Kill()
	must(ct.NextEvent(ctx, front, cluster.EventBegan, 2))
	served()
	ct.Do(ct.Follow, ct.StartAll(t, configs[2:])...)
	ct.Do(ct.Drain, shards[1])
	ct.Do(ct.Close, shards[1])
	served()
	stop()

	successor := ct.Join(t, configs[:1])[0]
	must(nil, errors.Join(front.Drain(ctx), front.Close()))
	must(ct.NextEvent(ctx, successor, cluster.EventBegan, 6))
	must(nil, ct.Ask(ctx, successor, 0))
}
