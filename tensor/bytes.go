package tensor

import (
	"encoding/binary"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
)

// FromBytes returns a tensor that holds a copy of data: little-endian elements
// in row-major order, with a bool as 0 or 1. With no shape it is a scalar.
func FromBytes(t DType, data []byte, shape ...int) (*Tensor, error) {
	out, err := copyOf(t, shape, data)
	if err != nil {
		return nil, err
	}
	own := out.inner().Bytes()
	if t == Bool {
		if i := slices.IndexFunc(own, func(b byte) bool { return b > 1 }); i >= 0 {
			return nil, errs.Invalid("byte %d is %d, but a bool is 0 or 1", i, own[i])
		}
	}
	swapIfBigEndian(own, t.Size())
	return out, nil
}

// AppendBytes appends t's elements to dst, in the form that FromBytes reads.
func (t *Tensor) AppendBytes(dst []byte) []byte {
	out := append(dst, t.inner().Bytes()...)
	swapIfBigEndian(out[len(dst):], t.DType().Size())
	return out
}

func swapIfBigEndian(data []byte, size int) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return
	}
	for ; len(data) > 0; data = data[size:] {
		slices.Reverse(data[:size])
	}
}
