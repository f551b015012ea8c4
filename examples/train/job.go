package main

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/etcd"
	"github.com/troupe-engine/troupe/collectives"
)

// inJob reports whether a launcher such as troupe run started this process.
func inJob() bool {
	_, err := cluster.FromEnv()
	return !errors.Is(err, cluster.ErrNotLaunched)
}

// trainInJob makes this process one replica, among however many are alive.
func (t *trainer) trainInJob(ctx context.Context, eng *troupe.Engine) error {
	cfg, err := cluster.FromEnv()
	if err != nil {
		return err
	}
	if t.etcd != "" {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{t.etcd}})
		if err != nil {
			return err
		}
		defer client.Close()
		cfg.Keeper = etcd.Keeper(client, "train-"+cfg.Addr)
	}
	node, err := cluster.Join(ctx, eng, cfg)
	if err != nil {
		return err
	}
	defer node.Close()

	return node.Elastic(ctx, func(ctx context.Context, r *collectives.Rank) (err error) {
		t.progress.note("replica %d of %d", r.ID(), r.Size())
		if t.state, err = checkpoint.Share(ctx, r, t.state); err != nil {
			return err
		}
		return t.train(ctx, node.Stream(ctx), r.ID() == 0, node.CheckNewcomers)
	})
}
