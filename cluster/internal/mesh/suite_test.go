package mesh

import (
	"net"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
)

// Package cluster runs the suite with one rank a process, on this system's sockets.
func TestSuiteWithTwoRanksAProcessOnPortableSockets(t *testing.T) {
	ranktest.Run(t, ranktest.Transport{New: func(t *testing.T, size int, opts ranktest.Options) *ranktest.World {
		j := newJob(t, spread(size, 2), opts)
		j.wrap = func(_, _ int, c net.Conn) net.Conn { return struct{ net.Conn }{c} } // hides the socket's type
		return &ranktest.World{Ranks: j.ranks, Run: j.run, Close: j.close}
	}})
}
