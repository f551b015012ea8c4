package mesh

import (
	"testing"

	"github.com/troupe-engine/troupe/cluster/internal/channel"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
)

// Package cluster runs the suite with one rank a process.
func TestSuiteWithTwoRanksAProcess(t *testing.T) {
	eachChannel(t, func(t *testing.T, kind channel.Kind) {
		ranktest.Run(t, ranktest.Transport{New: func(t *testing.T, size int, opts ranktest.Options) *ranktest.World {
			j := newJob(t, kind, spread(size, 2), opts)
			return &ranktest.World{Ranks: j.ranks, Run: j.run, Close: j.close}
		}})
	})
}
