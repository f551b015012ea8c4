package ops

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/tensor"
)

// Checksum gives an int64[1]: the CRC-32 of its input's lengths, as little-endian uint64s, and bytes.
var checksumOp = builtin(perElement(1), Def{
	Name:       enginePrefix + "Checksum",
	Inputs:     1,
	NoGradient: true,
	Shape: func(c *ShapeContext) error {
		c.SetOutput(0, Spec{DType: tensor.Int64, Shape: tensor.Shape{1}})
		return anyType.require(c.inputs[0])
	},
	Kernel: func(k *KernelContext) error {
		var lengths []byte
		for _, n := range k.in(0).Shape() {
			lengths = binary.LittleEndian.AppendUint64(lengths, uint64(n))
		}
		dense.Data[int64](k.out(0))[0] = int64(crc32.Update(crc32.ChecksumIEEE(lengths), crc32.IEEETable, k.in(0).Bytes()))
		return nil
	},
})

// AssertAlike is an [Assert], on every replica, that all hold the same x. It compares
// values, since nothing else tells whether processes were given batches of their own.
func (inner) AssertAlike(d Dispatcher, x Handle, text string) Handle {
	sums := AllGather(d, apply(d, checksumOp, Attrs{}, x))
	return Assert(d, Equal(d, Min(d, sums), Max(d, sums)), text)
}
