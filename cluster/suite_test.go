package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/collectives"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
	"github.com/troupe-engine/troupe/internal/testkit/ranktest"
	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

func TestCollectivesInSharedMemory(t *testing.T) { runSuite(t, false, nil) }

func TestCollectivesEncrypted(t *testing.T) {
	testenv.Slow(t)
	runSuite(t, true, func(c *cluster.Config) { c.Transport = cluster.TransportTCP })
}

func TestCollectivesInPlaintext(t *testing.T) {
	testenv.NotQuick(t) // package mesh runs the suite on plain TCP too
	runSuite(t, true, func(c *cluster.Config) { c.Transport, c.Plaintext = cluster.TransportTCP, true })
}

// spares lends out engines, each to one test at a time: under the race
// detector, a new one costs more than most tests do.
type spares struct {
	owner *testing.T
	mu    sync.Mutex
	idle  map[ranktest.Options][]*troupe.Engine
}

func (s *spares) lend(t *testing.T, opts ranktest.Options) (e *troupe.Engine) {
	opts = ranktest.Options{RoundTimeout: opts.RoundTimeout, ScopeLimit: opts.ScopeLimit} // the rest are not the engine's
	s.mu.Lock()
	defer s.mu.Unlock()
	if idle := s.idle[opts]; len(idle) > 0 {
		e, s.idle[opts] = idle[0], idle[1:]
	} else {
		e = clustertest.Engine(s.owner, opts.Engine()...)
	}
	t.Cleanup(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idle[opts] = append(s.idle[opts], e)
	})
	return e
}

type joinFunc = func(context.Context, *troupe.Engine, cluster.Config) (*cluster.Node, error)

func runSuite(t *testing.T, variant bool, configure func(*cluster.Config)) {
	runSuiteWith(t, variant, func(t *testing.T, size int) []cluster.Config { return clustertest.Configs(t, size, configure) }, cluster.Join)
}

func runSuiteWith(t *testing.T, variant bool, newConfigs func(t *testing.T, size int) []cluster.Config, join joinFunc) {
	engines := &spares{owner: t, idle: map[ranktest.Options][]*troupe.Engine{}}
	ranktest.Run(t, ranktest.Transport{Heartbeats: true, Variant: variant, New: func(t *testing.T, size int, opts ranktest.Options) *ranktest.World {
		configs := newConfigs(t, size)
		ctx, nodes := clustertest.Context(t), make([]*cluster.Node, size)
		clustertest.All(t, size, func(i int) (err error) {
			configs[i].SetArrivalCheck(ranktest.ArrivalCheck)
			if !opts.UsualHeartbeats { // one process plays them all, and a busy machine can starve it
				configs[i].HeartbeatLimit = 2 * clustertest.Patience
			}
			configs[i].SetLimits(opts.Limits)
			nodes[i], err = join(ctx, engines.lend(t, opts), configs[i])
			return err
		})
		w := &ranktest.World{
			Run: func(ctx context.Context, f ranktest.RankFunc) error {
				return ranktest.FirstCause(clustertest.Each(size, func(i int) error { return nodes[i].Run(ctx, f) }))
			},
			Close: func() error {
				return errors.Join(clustertest.Each(size, func(i int) error { return nodes[i].Close() })...)
			},
		}
		for _, node := range nodes {
			w.Ranks = append(w.Ranks, node.Rank())
		}
		return w
	}})
}

func TestSmallRoundsAndHeartbeatsGoOnDuringLargeBroadcasts(t *testing.T) {
	testenv.Slow(t)
	eachTransportAtOnce(t, smallRoundsDuringLargeBroadcasts)
}

func smallRoundsDuringLargeBroadcasts(t *testing.T, transport cluster.Transport) {
	const limit = 3 * time.Second
	ctx := clustertest.Context(t)
	nodes := clustertest.Join(t, clustertest.Configs(t, 3, func(c *cluster.Config) { c.HeartbeatLimit, c.Transport = limit, transport }))
	want := make([]uint32, 10<<20/4)
	for i := range want {
		want[i] = uint32(i)
	}
	// Both kinds of round go on until a lease would have lapsed. A quick run only looks for races.
	until := time.Now().Add(testenv.Size(limit, limit/10))
	repeat := func(r *collectives.Rank, key string, f func() error) error {
		for more := true; more; {
			err := f()
			if err == nil {
				more, err = collectives.Agree(ctx, r, time.Now().Before(until), collectives.Key(key))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	clustertest.All(t, 2*len(nodes), func(i int) error {
		r := nodes[i/2].Rank()
		if i%2 == 0 {
			return repeat(r, "small", func() error { return clustertest.CheckSum(ctx, r) })
		}
		return repeat(r, "large", func() error {
			got := make([]uint32, len(want))
			if r.ID() == 1 {
				got = want
			}
			if err := collectives.Broadcast(ctx, r, got, 1, collectives.Key("large")); err != nil || bytes.Equal(elem.Bytes(got), elem.Bytes(want)) {
				return err
			}
			return errors.New("the broadcast was damaged")
		})
	})
}
