//go:build unix

package remote_test

import (
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	. "github.com/troupe-engine/troupe/internal/testkit/enginetest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
	"github.com/troupe-engine/troupe/ops"
)

func TestAFrozenWorkerIsDropped(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := emptySite(New(t), func(s *site) { s.config.HeartbeatLimit = 2 * time.Second })
	s.serve(1, "127.0.0.1")
	frozen := s.start(2, "127.0.0.1")
	s.connect()
	p, x := s.across(), mebibytes(s.at(2), 1)
	s.OK(x.Wait(s.Context()))
	defer frozen.kill()
	clustertest.Freeze(t, frozen.cmd.Process)
	for _, h := range []ops.Handle{ops.Neg(s.S, x), ops.Neg(s.at(1), x), ops.Neg(s.at(0), x), ops.AllReduce(p, Num(p, 1), collectives.Sum)} {
		s.Fails(h, troupe.ErrUnavailable, "task:2", "heartbeat limit is 2s")
	}
	s.multiplies(cpu(1))
}

func TestASilentClientLosesItsMemory(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := emptySite(New(t), func(s *site) { s.config.HeartbeatLimit = 2 * time.Second })
	relay := newRelayedSite(s)[1]
	kept := mebibytes(s.at(1), 1)
	s.OK(kept.Wait(s.Context()))
	relay.deaf.Lock()
	relay.dumb.Lock()
	s.eventually("the worker drops the client", func() bool { return s.workers[1].Memory() == 0 })
	relay.deaf.Unlock()
	relay.dumb.Unlock()
	s.Fails(ops.Neg(s.S, kept), troupe.ErrUnavailable)
}

func TestFirstTransfersWaitForAFrozenWorkerAsLongAsTheHeartbeatsDo(t *testing.T) {
	testenv.NotQuick(t)
	t.Parallel()
	s := emptySite(New(t), func(s *site) { s.config.HeartbeatLimit = clustertest.Patience })
	s.serve(1, "127.0.0.1")
	frozen := s.start(2, "127.0.0.1")
	s.connect()
	p, x := s.across(), ops.Neg(s.at(2), mebibytes(s.at(2), 1))
	s.OK(x.Wait(s.Context()))
	time.AfterFunc(clustertest.LongFreeze, clustertest.Freeze(t, frozen.cmd.Process))
	for _, h := range []ops.Handle{ops.Neg(s.at(1), x), ops.Neg(s.at(0), x), ops.AllReduce(p, Num(p, 1), collectives.Sum)} {
		s.OK(h.Wait(s.Context()))
	}
}
