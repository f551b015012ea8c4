package conformance

import (
	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A Device tells the suite where to run.
type Device struct {
	Name string
	// Replicas lists the children of a parallel device.
	Replicas []Device
	// Sparse draws each type in one style, for a device where all would take too long.
	Sparse bool
	// FewTypes tries each op in a third of its types.
	FewTypes bool
}

// size counts the replicas that run kernels.
func (dev Device) size() int {
	n := 0
	for _, child := range dev.Replicas {
		n += child.size()
	}
	return max(n, 1)
}

// put returns a tensor on dev with one component for each replica.
func (dev Device) put(d ops.Dispatcher, values []*tensor.Tensor) ops.Handle {
	if len(dev.Replicas) == 0 {
		return ops.Copy(d, ops.Const(d, values[0]), dev.Name)
	}
	var parts []ops.Handle
	for _, child := range dev.Replicas {
		parts, values = append(parts, child.put(d, values)), values[child.size():]
	}
	return ops.Pack(ops.On(d, dev.Name), parts...)
}

// components undoes put.
func (dev Device) components(d ops.Dispatcher, h ops.Handle) []ops.Handle {
	if len(dev.Replicas) == 0 {
		return []ops.Handle{h}
	}
	var all []ops.Handle
	for i, part := range ops.Unpack(d, h, len(dev.Replicas)) {
		all = append(all, dev.Replicas[i].components(d, part)...)
	}
	return all
}
