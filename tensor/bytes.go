package tensor

import (
	"bytes"
	"encoding/binary"
	"math"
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

// binaryVersion is the first byte of the binary form.
const binaryVersion = 1

// MarshalBinary lets encoders, such as encoding/gob, carry a tensor. Later releases will read
// its bytes: the version, 1; the [DType]; the rank and each length, as uvarints; and then the
// elements as [Tensor.AppendBytes] gives them. There is no checksum, as a checkpoint has.
func (t *Tensor) MarshalBinary() ([]byte, error) {
	if !t.inner().Valid() {
		return nil, errNoTensor
	}
	head := binary.AppendUvarint([]byte{binaryVersion, byte(t.DType())}, uint64(t.Rank()))
	for _, n := range t.inner().Shape() {
		head = binary.AppendUvarint(head, uint64(n))
	}
	return t.AppendBytes(head), nil
}

// UnmarshalBinary is the inverse of MarshalBinary. Since a tensor never changes, t must
// be a zero Tensor. Bytes of a later version are a failed precondition.
func (t *Tensor) UnmarshalBinary(data []byte) error {
	if t == nil || t.inner().Valid() {
		return errs.Invalid("only a zero Tensor can be decoded into")
	}
	r := bytes.NewReader(data)
	version, _ := r.ReadByte()
	if version > binaryVersion {
		return errs.New(errs.FailedPrecondition, "the tensor is in version %d of the binary form, and this release reads version %d", version, binaryVersion)
	}
	dtype, _ := r.ReadByte()
	rank, err := binary.ReadUvarint(r)
	var shape []int
	for err == nil && uint64(len(shape)) < rank {
		var n uint64
		n, err = binary.ReadUvarint(r)
		shape = append(shape, int(min(n, math.MaxInt)))
	}
	if err != nil || version == 0 {
		return errs.Invalid("the tensor's type and shape are cut short or damaged")
	}
	decoded, err := FromBytes(DType(dtype), data[len(data)-r.Len():], shape...)
	if err == nil {
		*t = *decoded
	}
	return err
}

func swapIfBigEndian(data []byte, size int) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return
	}
	for ; len(data) > 0; data = data[size:] {
		slices.Reverse(data[:size])
	}
}
