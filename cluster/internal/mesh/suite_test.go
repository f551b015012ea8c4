package mesh

import (
	"testing"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

// Package cluster runs the suite with one rank a process.
func TestSuiteWithTwoRanksAProcess(t *testing.T) {
	testenv.Slow(t)
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		ranktest.Run(t, ranktest.Transport{Variant: kind.Name != channel.Kinds()[0].Name, New: func(t *testing.T, size int, opts ranktest.Options) *ranktest.World {
			j := newJob(t, kind, spread(size, 2), opts)
			return &ranktest.World{Ranks: j.ranks, Run: j.run, Close: j.close}
		}})
	})
}

func TestSuiteOnHosts(t *testing.T) {
	testenv.Slow(t)
	layouts := map[string]struct{ perProcess, processesPerHost int }{
		"one process":            {1 << 20, 1},
		"two ranks a process":    {2, 1 << 20},
		"three ranks a process":  {3, 1 << 20},
		"hosts of two processes": {1, 2},
	}
	if testenv.Quick() {
		delete(layouts, "three ranks a process")
	}
	for name, layout := range layouts {
		t.Run(name, func(t *testing.T) {
			ranktest.Run(t, ranktest.Transport{Variant: true, SkipTwoGiB: true, New: func(t *testing.T, size int, opts ranktest.Options) *ranktest.World {
				ranks := spread(size, layout.perProcess)
				j := newJobOnHosts(t, channel.Kinds()[0], ranks, hostsOf(len(ranks), layout.processesPerHost), opts)
				return &ranktest.World{Ranks: j.ranks, Run: j.run, Close: j.close}
			}})
		})
	}
}
