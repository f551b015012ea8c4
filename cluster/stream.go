package cluster

import (
	"context"

	"github.com/troupe-engine/troupe/scheduler"
)

// Stream is Engine.Stream for a stream that is bound to the node. Its collective
// ops, Split, ReplicaIndex and ReplicaCount span the processes. A parallel device
// takes part with all its replicas, so Config.Local must be their number; any
// other device is one replica in each process.
//
// Every process calls it: their n-th Streams are one, and on those their n-th
// collective ops with one ops.Key, or with none, meet. After Regroup,
// make a new one. Tensors and variables stay.
func (n *Node) Stream(ctx context.Context, opts ...scheduler.Option) *scheduler.Stream {
	if !n.usable() {
		return new(scheduler.Stream) // whose ops all fail
	}
	streams := n.engine.Scheduler()
	s := streams.NewStream(ctx, opts)
	g := n.current.Load()
	streams.Bind(s, g.mesh.Group().NewSeries(ctx), int(g.streams.Add(1)))
	return s
}
