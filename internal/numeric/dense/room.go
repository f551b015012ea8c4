package dense

import (
	"math"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

// A room lies just before the elements of a tensor that can grow in place, in the same
// allocation. All the tensors there start together, and each was the longest when it was made.
type room struct {
	used atomic.Int64 // bytes, of the longest
	size int64
}

// roomBytes keeps the elements as aligned as the allocation is.
const roomBytes = 64

// HasRoom reports whether d came from Reserve or Extend.
func (d *Tensor) HasRoom() bool { return d.roomy }

// Reserve returns a copy of d with room for more entries along its first axis.
func (d *Tensor) Reserve(b *Budget, rows int) (*Tensor, error) {
	most := slices.Clone(d.shape)
	if rows > math.MaxInt-most[0] {
		return nil, errs.Invalid("the length of the first axis overflows")
	}
	most[0] += rows
	count, err := Check(d.typ, most)
	if err != nil {
		return nil, err
	}
	return d.moved(b, d.shape, d.count, count)
}

// Extend returns a tensor of a larger shape whose first elements are those of d, which has
// room, and the rest of its bytes, for the caller to fill. Check has passed the shape.
func (d *Tensor) Extend(b *Budget, shape []int) (longer *Tensor, rest []byte, err error) {
	count, _ := Count(shape)
	from, to := int64(d.count*d.typ.Size()), int64(count*d.typ.Size())
	if r := (*room)(unsafe.Add(d.data, -roomBytes)); to <= r.size && r.used.CompareAndSwap(from, to) {
		longer = around(d.data, d.typ, shape, count)
		longer.roomy = true
	} else if longer, err = d.moved(b, shape, count, count+count/4); err != nil {
		return nil, nil, err
	}
	return longer, longer.Bytes()[from:], nil
}

// moved returns a tensor of count elements that starts with d's, and has room for most in all.
func (d *Tensor) moved(b *Budget, shape []int, count, most int) (*Tensor, error) {
	size := most * d.typ.Size()
	block, err := b.Allocate(elem.Uint8, []int{roomBytes + max(size, 1)}) // even no elements need an address inside it
	if err != nil {
		return nil, err
	}
	memory := block.Bytes()
	r := (*room)(unsafe.Pointer(&memory[0]))
	r.used.Store(int64(count * d.typ.Size()))
	r.size = int64(size)
	copy(memory[roomBytes:], d.Bytes())
	t := around(unsafe.Pointer(&memory[roomBytes]), d.typ, shape, count)
	t.roomy = true
	return t, nil
}
