package opcore

import "strings"

// Varies is the set of levels along which the replicas of a tensor may hold
// different values, judging only by the ops that made it. Gradients count a
// tensor once along every other level.
//
// Nobody needs to know how deep a device is. A level that is in the set while
// Deeper is not, or the reverse, was named by an op, and so it exists.
type Varies uint16

// The sets that name no level.
const (
	Nowhere    Varies = 0
	Everywhere Varies = 1<<16 - 1
)

// Deeper is a level below the last of any device.
const Deeper = 15

// Along returns the set of one level, or Everywhere for AllLevels.
func Along(level int) Varies {
	if level < 0 {
		return Everywhere
	}
	return 1 << level
}

// Has reports whether a level is in the set.
func (v Varies) Has(level int) bool { return v&Along(level) != 0 }

// A Varying is a Node that knows what its outputs vary along.
type Varying interface {
	// Varies returns the levels along which replicas may hold different values.
	Varies(output int) Varies
}

// Varies returns what h varies along, which is Everywhere if its Node cannot tell.
func (h Handle) Varies() Varies {
	if n, ok := h.node.(Varying); ok {
		return n.Varies(h.output)
	}
	return Everywhere
}

// ParallelType is the device type of parallel devices.
const ParallelType = "PARALLEL"

// IsParallel reports whether a full or short name is a parallel device's.
func IsParallel(device string) bool {
	return strings.HasPrefix(device, ParallelType+":") || strings.Contains(device, "/device:"+ParallelType+":")
}
