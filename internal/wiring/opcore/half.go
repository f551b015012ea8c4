package opcore

import "github.com/troupe-engine/troupe/tensor"

// IsHalf reports whether t is float16 or bfloat16.
func IsHalf(t tensor.DType) bool { return t == tensor.Float16 || t == tensor.BFloat16 }

// MayBeHalf reports false if h is known, without waiting, not to hold 16-bit
// floats. That spares the gradients of other types the ops that widen them.
func (h Handle) MayBeHalf() bool {
	n, ok := h.node.(interface{ MayBeHalf(output int) bool })
	return ok && n.MayBeHalf(h.output)
}
