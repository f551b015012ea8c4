package dense

import (
	"strings"
	"unsafe"

	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// leastUnwritten is past the sizes that the allocator packs without aligning them.
const leastUnwritten = 64

// unwritten returns n aligned bytes without clearing them, which for a simple
// op on a large tensor takes about as long as the op.
func unwritten(n int) []byte {
	if n < leastUnwritten {
		return elem.Alloc(n)
	}
	// A Builder is the standard library's one way to such memory.
	var b strings.Builder
	b.Grow(n)
	b.WriteByte(0)
	start := unsafe.StringData(b.String())
	bytes := unsafe.Slice(start, n)
	Scribble(bytes)
	return bytes
}
