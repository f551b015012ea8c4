package loops

import (
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/internal/numeric/kernels"
)

// leastStreamed is the size from which the next op would find little of a result in the cache anyway.
const leastStreamed = 3 << 20

// Fresh views a result that was just taken from the heap, whose memory has long left the cache.
func Fresh(d *dense.Tensor) Array {
	a := Of(d)
	a.streams = len(a.Data) >= leastStreamed && kernels.CanStream()
	return a
}

// longCopy is the bytes from which a run is worth streaming by itself.
const longCopy = 1 << 10

// put copies src to a byte of a. A fence must follow the last.
func (a *Array) put(at int, src []byte) {
	if a.streams && len(src) >= longCopy {
		kernels.StreamCopy(a.Data[at:], src)
	} else {
		copy(a.Data[at:], src)
	}
}

func (a *Array) fence() {
	if a.streams {
		kernels.Fence()
	}
}

// assemble has fill give a's units from lo to hi, each of so many bytes. If a streams, they
// are put together in scratch, since only whole cache lines can be streamed.
func (a *Array) assemble(lo, hi, unitBytes int, fill func(dst []byte, at int)) {
	if !a.streams {
		fill(a.Data[lo*unitBytes:hi*unitBytes], lo)
		return
	}
	block := max(1, (8<<10)/unitBytes)
	room, s := borrow[uint8](block * unitBytes)
	defer s.release()
	for ; lo < hi; lo += block {
		part := room[:min(block, hi-lo)*unitBytes]
		fill(part, lo)
		a.put(lo*unitBytes, part)
	}
	a.fence()
}
