package devices

import (
	"sync/atomic"

	"github.com/troupe-engine/troupe/internal/rounds/groups"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/messaging"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
)

// A device is a CPU, a custom, a remote or a parallel device. All but the last
// are leaves: they have no members, and are their own only replica.
type device struct {
	set   *set
	short shortName              // a remote device has only its full name
	full  atomic.Pointer[string] // changes when the engine joins a cluster
	actor messaging.Ref

	cpu      bool            // of this process
	custom   Custom          // set for a custom device
	runner   dispatch.Runner // a leaf's; only its actor uses it
	profiler *profiler       // a CPU's, if the engine labels its goroutines
	members  []*device       // set for a parallel device
	packed   []*device       // set for a packed handle's: where its variables are

	task   dispatch.Task // set for a remote device
	inTask string        // its short name there

	layout
	groups map[int]groups.Group // by size
}

func (d *device) Name() string { return *d.full.Load() }

// init completes a new device. The caller holds the set's lock.
func (d *device) init() *device {
	d.cpu = d.members == nil && d.custom == nil && !d.isRemote() && !d.isComposite()
	if !d.isParallel() {
		d.runner = opsInside.NewRunner()
		d.runner.Share(d.set.cores)
		d.runner.Limit(d.set.budget)
	}
	d.layout = newLayout(d)
	d.rename()
	return d
}

func (d *device) rename() {
	full := string(d.short)
	if !d.isRemote() {
		full = d.set.prefix + full
	}
	d.full.Store(&full)
}

func (d *device) Takes(kind opcore.Kind, input int, from dispatch.Device) bool {
	holder := from.(*device)
	switch {
	case holder == d || holder.isCPU():
		return true
	case holder.isComposite() || d.isComposite():
		return true // only variables belong there, and the job checks that
	case kind == opcore.Pack:
		return holder == d.members[input] || d.members[input].pulls(holder)
	}
	return kind == opcore.After && input > 0 || d.pulls(holder)
}

// pulls reports whether d's replicas can get a tensor from holder without this process.
func (d *device) pulls(holder *device) bool {
	return holder.isRemote() && d.remotes == len(d.replicas)
}

func (d *device) Holder(kind opcore.Kind, output int) dispatch.Device {
	switch kind {
	case opcore.Unpack:
		return d.members[output]
	case opcore.Export, opcore.Join:
		return d.set.host
	}
	return d
}

func (d *device) Traffic() (device, groups uint64) {
	for _, g := range d.groups {
		groups += g.Received()
	}
	return d.actor.Received(), groups
}
