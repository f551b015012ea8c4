//go:build unix

package cluster_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/troupe-engine/troupe/cluster"
	ct "github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkJobOfOneProcess reports the CPU time of an all-reduce among four ranks of one
// node, over that among four ranks of a group. The two take turns, in batches.
func BenchmarkJobOfOneProcess(b *testing.B) {
	const ranks, batchBytes = 4, 32 << 20
	for _, bytes := range []int{64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(bytes>>10, "KiB"), func(b *testing.B) {
			node := ct.Join(b, ct.Configs(b, 1, func(c *cluster.Config) { c.Local = ranks }))[0]
			group, err := ct.Engine(b).NewGroup(ranks)
			if err != nil {
				b.Fatal(err)
			}
			var buffers [ranks][]float32
			for i := range buffers {
				buffers[i] = make([]float32, bytes/4)
			}
			batch := func(run func(context.Context, ranktest.RankFunc) error) time.Duration {
				before := cpuTime(b)
				err := run(b.Context(), func(ctx context.Context, r *collectives.Rank) (err error) {
					for i := 0; i < batchBytes/bytes && err == nil; i++ {
						err = collectives.AllReduce(ctx, r, buffers[r.ID()], buffers[r.ID()], collectives.Sum)
					}
					return err
				})
				if err != nil {
					b.Fatal(err)
				}
				return cpuTime(b) - before
			}
			batch(node.Run)
			batch(group.Run)
			var inJob, inGroup time.Duration
			for b.Loop() {
				inJob, inGroup = inJob+batch(node.Run), inGroup+batch(group.Run)
			}
			rounds := float64(b.N * (batchBytes / bytes))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(inJob.Microseconds())/rounds, "job-cpu-µs/round")
			b.ReportMetric(float64(inGroup.Microseconds())/rounds, "group-cpu-µs/round")
			b.ReportMetric(float64(inJob)/float64(inGroup), "job/group")
		})
	}
}
