package scheduler

import (
	"github.com/troupe-engine/troupe/internal/observe"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/seal"
	"github.com/troupe-engine/troupe/ops"
)

// Internal is how other packages of this module start a scheduler. Programs cannot
// call it, and it is outside the promise of compatibility.
func Internal(seal.Key) inner { return inner{} }

type inner struct{}

// Start returns the wiring.Scheduler for devices. The observer may be nil.
func (inner) Start(devices dispatch.Set, observer *observe.Observer) *scheduler {
	s := &scheduler{devices: devices, observer: observer, busy: map[*queue]struct{}{}}
	s.idle.L = &s.mu
	return s
}

// opsInside is the side of package ops that only this module sees.
var opsInside = ops.Internal(seal.Key{})
