package cluster_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/troupe-engine/troupe"
	"github.com/troupe-engine/troupe/cluster"
	"github.com/troupe-engine/troupe/ops"
)

// A worker and its client, which would be two programs.
func ExampleConnect() {
	ctx, secret := context.Background(), rand.Text()
	far, err := troupe.New(troupe.WithCPUs(1))
	if err != nil {
		log.Fatal(err)
	}
	defer far.Close()
	worker, err := cluster.Serve(ctx, far, cluster.WorkerConfig{Listen: "127.0.0.1:0", Secret: secret})
	if err != nil {
		log.Fatal(err)
	}

	eng, err := troupe.New()
	if err != nil {
		log.Fatal(err)
	}
	defer eng.Close()
	d := cluster.Description{Jobs: map[string][]string{"worker": {worker.Addr()}}}
	if _, err := cluster.Connect(ctx, eng, d, cluster.ClientConfig{Secret: secret}); err != nil {
		log.Fatal(err)
	}
	s := eng.Stream(ctx).On("/job:worker/task:0/device:CPU:0")
	fmt.Println(ops.Square(s, ops.Scalar(s, int32(3))).Value(ctx))
	// Output: int32 9 <nil>
}
