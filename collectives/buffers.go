package collectives

import (
	"unsafe"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/rounds/round"
)

var errOverlap = errs.Invalid("dst and src overlap without being the same slice")

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

func overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 &&
		address(a) < address(b)+uintptr(len(b)) && address(b) < address(a)+uintptr(len(a))
}

// checkPair checks a dst that is to hold as many elements as src.
func checkPair(dst, src []byte, elemSize int) error {
	switch {
	case len(dst) != len(src):
		return errs.Invalid("dst has %d elements and src has %d", len(dst)/elemSize, len(src)/elemSize)
	case address(dst) != address(src) && overlap(dst, src):
		return errOverlap
	}
	return nil
}

// partition describes a call in which each rank has one part of a whole. The
// part may lie inside the whole, and the round checks that it is in its place.
func (c *call) partition(whole, part []byte) {
	size := c.Elem.Size()
	c.Len, c.Part, c.At = len(whole)/size, len(part)/size, round.Apart
	if !overlap(whole, part) {
		return
	}
	if address(part) < address(whole) || address(part)+uintptr(len(part)) > address(whole)+uintptr(len(whole)) {
		c.refuse(errOverlap)
		return
	}
	c.At = int(address(part)-address(whole)) / size
}

func checkParts(parts, size int) error {
	if parts != size {
		return errs.Invalid("there are %d parts for %d ranks", parts, size)
	}
	return nil
}
