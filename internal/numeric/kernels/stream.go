package kernels

import (
	"math/bits"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// An ordinary store first reads its cache line, which for memory that is not in the cache
// takes longer than the store. Streaming writes whole lines straight to memory.

const lineBytes = 64

var (
	fences    choice[span]
	copyBytes = new(Function)
)

// Stream is Run for a result that is not in the cache, and too large to stay there.
// Another goroutine may read the result only after a Fence.
func (k *Kernel) Stream(result []byte, inputs ...[]byte) { k.run(CanStream(), result, inputs) }

// StreamCopy is Stream for a copy of all of src.
func StreamCopy(dst, src []byte) { copyBytes.On(elem.Uint8).Stream(dst[:len(src)], src) }

// CanStream reports whether Stream differs from Run on this CPU.
func CanStream() bool { return fences.best().run != nil }

// Fence waits for what has been streamed, which takes as long as streaming some kilobytes.
func Fence() {
	if CanStream() {
		fences.best().run(nil)
	}
}

// cutAtLines shortens s to the part before its first whole cache line, or else to whole lines, which it streams.
func (k *Kernel) cutAtLines(s *span) {
	shift := bits.TrailingZeros(uint(k.dstSize))
	if head := int(-uintptr(s.dst)%lineBytes) >> shift; head > 0 {
		s.count = min(s.count, head)
	} else if whole := s.count &^ (lineBytes>>shift - 1); whole > 0 {
		s.count, s.streams = whole, 1
	}
}
