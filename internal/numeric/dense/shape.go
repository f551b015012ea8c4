package dense

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/elem"
)

const (
	// Unknown stands for a length that shape inference cannot tell.
	Unknown = -1
	// MaxRank is the most axes that a tensor may have.
	MaxRank = 16
)

// Format prints a shape as "[2 ? 3]".
func Format(shape []int) string {
	text := []byte{'['}
	for i, n := range shape {
		if i > 0 {
			text = append(text, ' ')
		}
		if n == Unknown {
			text = append(text, '?')
		} else {
			text = strconv.AppendInt(text, int64(n), 10)
		}
	}
	return string(append(text, ']'))
}

// Count returns the number of elements in shape. The lengths other than zero
// must have a product that fits an int too, so that no stride can overflow.
func Count(shape []int) (int, error) {
	if len(shape) > MaxRank {
		return 0, errs.Invalid("a shape of %d axes has more than the limit of %d", len(shape), MaxRank)
	}
	count, empty := 1, false
	for _, n := range shape {
		switch {
		case n < 0:
			return 0, errs.Invalid("shape %s has a negative or unknown length, %d", Format(shape), n)
		case n == 0:
			empty = true
		default:
			high, low := bits.Mul(uint(count), uint(n))
			if high != 0 || low > math.MaxInt {
				return 0, errs.Invalid("shape %s overflows: its elements cannot be counted", Format(shape))
			}
			count = int(low)
		}
	}
	if empty {
		return 0, nil
	}
	return count, nil
}

// Check returns the number of elements in a tensor, or why none can be made.
func Check(t elem.Type, shape []int) (int, error) {
	count, err := countOf(t, shape)
	if err != nil {
		return 0, err
	}
	// The first test spares small tensors a division.
	if count > alwaysFits && count > MaxBytes()/t.Size() {
		return 0, errs.New(errs.ResourceExhausted, "a %v tensor of shape %s is past the limit of %d bytes for one tensor",
			t, Format(shape), MaxBytes())
	}
	return count, nil
}

// CheckLength returns the number of elements in a tensor, which must fill
// exactly size bytes.
func CheckLength(t elem.Type, shape []int, size int) (int, error) {
	count, err := countOf(t, shape)
	if err != nil {
		return 0, err
	}
	if size%t.Size() != 0 {
		return 0, errs.Invalid("%d bytes are not a whole number of %v elements", size, t)
	}
	if len(shape) == 0 && size != t.Size() {
		return 0, errs.Invalid("no shape makes a scalar, which holds 1 element, not %d", size/t.Size())
	}
	if size/t.Size() != count {
		return 0, errs.Invalid("shape %s holds %d elements, not %d", Format(shape), count, size/t.Size())
	}
	return count, nil
}

func countOf(t elem.Type, shape []int) (int, error) {
	if !t.Valid() {
		return 0, errs.Invalid("%v is not an element type", t)
	}
	return Count(shape)
}
