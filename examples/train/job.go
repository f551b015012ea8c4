package main

import (
	"context"
	"os"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/checkpoint"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/etcd"
)

// inJob reports whether a launcher such as troupe run started this process.
func inJob() bool { return os.Getenv("TROUPE_RANK") != "" || os.Getenv("TROUPE_SECRET") != "" }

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

	return node.Elastic(ctx, func(ctx context.Context, admit func() error) error {
		rank := node.Rank()
		t.progress.note("replica %d of %d", rank.ID(), rank.Size())
		newest, err := checkpoint.Share(ctx, rank, t.state)
		if err != nil {
			return err
		}
		t.state = newest
		return t.train(ctx, node.Stream(ctx), rank.ID() == 0, admit)
	})
}
