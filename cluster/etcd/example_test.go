package etcd_test

import (
	"context"
	"fmt"
	"log"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/cluster/etcd"
)

// Every process of the job runs this. It needs a launcher and an etcd server.
func ExampleKeeper() {
	ctx := context.Background()
	eng, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"etcd.internal:2379"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	cfg, err := cluster.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	cfg.Keeper = etcd.Keeper(client, "train-42")
	node, err := cluster.Join(ctx, eng, cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	fmt.Println("rank", node.Rank().ID(), "of", node.Rank().Size())
}
