package remote_test

import (
	"errors"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/slowlink"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
)

// The first connection to each worker carries its heartbeats, and is spared.
func TestSilentConnectionsForTensorsAndRoundsAreFound(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := emptySite(enginetest.New(t), func(s *site) { s.config.HeartbeatLimit, s.config.Transport = 2*time.Second, cluster.TransportTCP })
	var relays []*slowlink.Relay
	for task := 1; task <= 2; task++ {
		s.serve(task, "127.0.0.1")
		relay, err := slowlink.Link{}.Relay(s.addrs[task])
		s.OK(err)
		t.Cleanup(relay.Close)
		s.addrs[task], relays = relay.Addr(), append(relays, relay)
	}
	s.connect()
	across := s.across()
	use := func() (download, round error) {
		large, sum := mebibytes(s.at(1), 1), ops.AllReduce(across, enginetest.Num(across, 1), collectives.Sum)
		_, download = large.Value(s.Context())
		_, round = sum.Value(s.Context())
		return download, round
	}
	s.OK(errors.Join(use()))
	for _, relay := range relays {
		relay.Silence(1)
	}
	if download, round := use(); !errors.Is(download, troupe.ErrUnavailable) || !errors.Is(round, troupe.ErrUnavailable) {
		t.Errorf("reading a tensor gave %v, and a round %v", download, round)
	}
	if _, err := mebibytes(s.at(1), 1).Value(s.Context()); err != nil || len(s.client.Lost()) > 0 {
		t.Errorf("afterwards, reading a tensor gave %v, and %v were lost", err, s.client.Lost())
	}
}
