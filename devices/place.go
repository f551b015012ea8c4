package devices

import (
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/wiring/dispatch"
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

func (s *set) Place(kind opcore.Kind, attrs ops.Attrs, inputs []ops.Handle, named dispatch.Device) (dispatch.Device, error) {
	asked, _ := named.(*device)
	switch {
	case kind == opcore.Const && asked != nil && asked.isCPU():
		return asked, nil
	case kind == opcore.Const:
		return s.host, nil
	case kind == opcore.Pack:
		return asked, checkPack(asked, inputs)
	case kind == opcore.Unpack:
		d := holderOf(inputs[0])
		return d, checkUnpack(d, ops.Attr[int](attrs, opcore.CountAttr))
	case kind == opcore.PackVariables:
		return s.newComposite(inputs)
	case kind == opcore.AssignAll:
		return placeAssignment(inputs[:kind.VariableInputs(len(inputs))], asked)
	case kind.UsesVariable() && holderOf(inputs[0]).isComposite():
		return holderOf(inputs[0]).choose(asked)
	case kind == opcore.Join && holderOf(inputs[0]).isComposite():
		return s.host, nil
	case kind == opcore.Join || kind.UsesVariable():
		return holderOf(inputs[0]), nil
	case kind == opcore.Copy && asked != nil:
		return asked, nil
	case kind == opcore.After:
		inputs = inputs[:1]
	}
	if asked == nil {
		return s.follow(inputs)
	}
	if asked.isParallel() {
		for _, h := range inputs {
			if from := holderOf(h); from.isParallel() && !asked.contains(from) && !from.contains(asked) {
				return nil, errs.Invalid("the op is placed on %s, but an input is on %s, which is unrelated: unpack or copy it", asked.Name(), from.Name())
			}
		}
	}
	return asked, nil
}

func holderOf(h ops.Handle) *device {
	node, output := opcore.Handle(h).Node()
	return node.(dispatch.Result).Holder(output).(*device)
}

// follow places an op on the device that contains all its inputs' devices, not
// counting CPUs and remote devices. Failing that, it takes the first remote one.
func (s *set) follow(inputs []ops.Handle) (*device, error) {
	outermost := s.host
	for _, h := range inputs {
		switch from := holderOf(h); {
		case from.isRemote() && outermost.isCPU(), from.attracts() && (!outermost.attracts() || from.depth > outermost.depth):
			outermost = from
		}
	}
	for _, h := range inputs {
		if from := holderOf(h); from.attracts() && !outermost.contains(from) {
			return nil, errs.Invalid("the inputs are on two unrelated devices, %s and %s: copy one of them", outermost.Name(), from.Name())
		}
	}
	return outermost, nil
}

func (d *device) attracts() bool { return d.isParallel() || d.custom != nil }
