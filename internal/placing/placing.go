// Package placing gives any dispatcher a default device.
package placing

import (
	"cmp"

	"github.com/troupe-engine/troupe/ops"
)

// On returns a view of d that runs on device each op that names none.
func On(d ops.Dispatcher, device string) ops.Dispatcher { return placed{d, device} }

type placed struct {
	next   ops.Dispatcher
	device string
}

func (p placed) Dispatch(call ops.Call) []ops.Handle {
	if p.next == nil {
		return ops.Apply(nil, call.Op, call.Attrs, call.Inputs...) // which names the mistake
	}
	call.Device = cmp.Or(call.Device, p.device)
	return p.next.Dispatch(call)
}
