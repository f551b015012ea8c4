package devices

import (
	"github.com/troupe-engine/troupe/internal/actorapi"
	"github.com/troupe-engine/troupe/internal/deviceapi"
	"github.com/troupe-engine/troupe/internal/opapi"
	"github.com/troupe-engine/troupe/internal/roundapi"
)

// A device is a CPU, a custom device or a parallel device. The first two are
// leaves: they have no members, and are their own only replica.
type device struct {
	set   *set
	short shortName
	full  string
	actor actorapi.Ref

	custom  Custom       // set for a custom device
	runner  opapi.Runner // a leaf's; only its actor uses it
	members []*device    // set for a parallel device

	layout
	groups map[int]roundapi.Group // by size
}

func (d *device) isParallel() bool { return d.members != nil }
func (d *device) isCPU() bool      { return d.members == nil && d.custom == nil }

func (d *device) Name() string { return d.full }

func (d *device) Takes(kind opapi.Kind, input int, from deviceapi.Device) bool {
	holder := from.(*device)
	switch {
	case holder == d || holder.isCPU():
		return true
	case kind == opapi.Pack:
		return holder == d.members[input]
	}
	return kind == opapi.After && input > 0
}

func (d *device) Holder(kind opapi.Kind, output int) deviceapi.Device {
	switch kind {
	case opapi.Unpack:
		return d.members[output]
	case opapi.Export, opapi.Join:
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
