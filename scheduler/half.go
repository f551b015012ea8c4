package scheduler

import (
	"github.com/troupe-engine/troupe/internal/wiring/opcore"
	"github.com/troupe-engine/troupe/ops"
)

// MayBeHalf lets a tape, which cannot wait for a type, tell which tensors are
// certainly not 16-bit floats.
func (t *issuedOp) MayBeHalf(int) bool { return t.half }

// inferHalf starts from whether any of t's inputs may be 16-bit floats.
func (t *issuedOp) inferHalf(call *ops.Call, traits *opcore.Traits) {
	if traits.Half != nil {
		t.half = traits.Half(call.Attrs)
	} else if !traits.Builtin {
		t.half = true
	}
}
