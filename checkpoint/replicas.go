package checkpoint

import (
	"context"

	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

func deviceOf(v ops.Variable) dispatch.Device {
	node, output := opcore.Handle(v.Handle()).Node()
	return node.(dispatch.Result).Holder(output)
}

// boundsOf says where ops.Split would cut a length for the replicas that v has in this process.
func boundsOf(ctx context.Context, d ops.Dispatcher, v ops.Variable, length int) (bounds []int, err error) {
	here := replicasOf(deviceOf(v))
	first, count := 0, here
	if spansProcesses(v) {
		if first, count, err = placeOf(ctx, ops.On(d, v.Handle().Device())); err != nil {
			return nil, err
		}
	}
	for i := first; i <= first+here; i++ {
		bounds = append(bounds, i*(length/count)+min(i, length%count))
	}
	return bounds, nil
}

// placeOf returns the index of the first replica where d is placed, and how many all
// the processes have. d must be bound.
func placeOf(ctx context.Context, d ops.Dispatcher) (first, count int, err error) {
	pairs := ops.Join(d, ops.Concat(d, 0, ops.Reshape(d, ops.ReplicaIndex(d), 1), ops.Reshape(d, ops.ReplicaCount(d), 1)), 0)
	place, err := valuesOf[int32](ctx, pairs)
	if err != nil {
		return 0, 0, err
	}
	if !isBound(pairs) {
		return 0, 0, errUnbound
	}
	return int(place[0]), int(place[1]), nil
}

func replicasOf(device dispatch.Device) (n int) {
	for _, member := range device.Members() {
		n += replicasOf(member)
	}
	return max(n, 1)
}

// pack gives each of a device's replicas its piece.
func pack(d ops.Dispatcher, device dispatch.Device, pieces []*tensor.Tensor) ops.Handle {
	var components []ops.Handle
	for _, member := range device.Members() {
		n := replicasOf(member)
		components, pieces = append(components, pack(d, member, pieces[:n])), pieces[n:]
	}
	if components == nil {
		return ops.Const(d, pieces[0])
	}
	return ops.Pack(ops.On(d, device.Name()), components...)
}
