package devices

import (
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/ops"
)

// compositeName is the device that every packed handle reports.
const compositeName = shortName(compositeType + ":0")

// newComposite returns the device of one packed handle. It has no name to be found
// by, and borrows the host's actor for its only op.
func (s *set) newComposite(variables []ops.Handle) (*device, error) {
	d := &device{set: s, short: compositeName, actor: s.host.actor}
	for i, h := range variables {
		home := holderOf(h)
		if home.isParallel() || home.isComposite() {
			return nil, errs.Invalid("variable %d is on %s, which is not a single device", i, home.short)
		}
		if same := slices.Index(d.packed, home); same >= 0 {
			return nil, errs.Invalid("variables %d and %d are both on %s", same, i, home.short)
		}
		d.packed = append(d.packed, home)
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return d.init(), nil
}

func (d *device) isComposite() bool { return d.packed != nil }

// choose returns the home of the packed variable that an op on asked means: the one
// on that device, or else the first in its task.
func (d *device) choose(asked *device) (*device, error) {
	if asked == nil {
		asked = d.set.host
	}
	if slices.Contains(d.packed, asked) {
		return asked, nil
	}
	if i := slices.IndexFunc(d.packed, func(home *device) bool { return home.task == asked.task }); i >= 0 && !asked.isParallel() {
		return d.packed[i], nil
	}
	return nil, errs.Invalid("the packed handle has no variable for %s", asked.Name())
}

// packVariables returns a variable that has only a description, and stands for these.
func (d *device) packVariables(values []value) (*variable, error) {
	packed := &variable{packed: map[*device]*variable{}}
	var specs []ops.Spec
	for i, v := range values {
		member, ok := v.(*variable)
		if !ok {
			return nil, errs.Invalid("input %d is not a variable", i)
		}
		packed.packed[d.packed[i]], specs = member, append(specs, specOf(member.declared))
	}
	described, err := packVariablesOp.Infer(ops.Attrs{}, specs...)
	if err != nil {
		return nil, err
	}
	packed.declared = &opaqueValue{spec: described[0]}
	return packed, nil
}

var packVariablesOp, _ = ops.Lookup("PackVariables")

// on returns the variable that v stands for on d, which differs only if v is packed.
func (v *variable) on(d *device) *variable {
	if v.packed != nil {
		return v.packed[d]
	}
	return v
}
