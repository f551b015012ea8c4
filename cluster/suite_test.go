package cluster_test

import (
	"context"
	"errors"
	"testing"

	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/internal/clustertest"
	"github.com/troupe-engine/troupe/internal/ranktest"
)

func TestCollectivesEncrypted(t *testing.T)   { runSuite(t, false) }
func TestCollectivesInPlaintext(t *testing.T) { runSuite(t, true) }

func runSuite(t *testing.T, plaintext bool) {
	ranktest.Run(t, ranktest.Transport{New: func(t *testing.T, size int, opts ranktest.Options) *ranktest.World {
		nodes := clustertest.Join(t, clustertest.Configs(t, size, func(c *cluster.Config) { c.Plaintext = plaintext }), opts.Engine()...)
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
