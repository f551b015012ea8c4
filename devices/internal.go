package devices

import (
	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

// Internal is how other packages of this module start an engine's devices. Programs
// cannot call it, and it is outside the promise of compatibility.
func Internal(seal.Key) inner { return inner{} }

type inner struct{}

// Start starts the CPU devices, and returns the wiring.Devices. Parallel devices
// make their groups like rounds, and use its actor system.
func (inner) Start(cpus int, memoryLimit int64, rounds groups.Config) (*set, error) {
	return start(cpus, memoryLimit, rounds)
}

// opsInside is the side of package ops that only this module sees.
var opsInside = ops.Internal(seal.Key{})
