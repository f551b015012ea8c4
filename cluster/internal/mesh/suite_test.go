package mesh

import (
	"net"
	"testing"

	"github.com/troupe-engine/troupe/internal/ranktest"
)

func runSuite(t *testing.T, perProcess int, prepare func(*job)) {
	ranktest.Run(t, ranktest.Transport{New: func(t *testing.T, size int, opts ranktest.Options) *ranktest.World {
		j := newJob(t, spread(size, perProcess), opts)
		prepare(j)
		return &ranktest.World{Ranks: j.ranks, Run: j.run, Close: j.close}
	}})
}

func TestSuiteWithOneRankAProcess(t *testing.T) { runSuite(t, 1, func(*job) {}) }

// Hiding the socket's type gives the code of systems other than Linux.
func TestSuiteWithTwoRanksAProcessOnPortableSockets(t *testing.T) {
	runSuite(t, 2, func(j *job) {
		j.wrap = func(_, _ int, c net.Conn) net.Conn { return struct{ net.Conn }{c} }
	})
}
