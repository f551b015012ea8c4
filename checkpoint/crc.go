package checkpoint

import (
	"context"
	"hash/crc32"
	"slices"

	"github.com/troupe-engine/troupe/internal/errs"
)

// A CRC is linear. So that of a tensor is the CRC of as many zeros, XORed with a term
// for each band, which needs only the band's own bytes.

func sumOfZeros(size int64) uint32 { return ^times(^uint32(0), pastZeros(size)) }

// term is what the band, whose bytes are own, adds to its tensor's checksum.
func (b band) term(ctx context.Context, own []byte) (term uint32, err error) {
	if b.length == 0 {
		return 0, nil
	}
	length, gap := int(b.length), pastZeros(b.stride-b.length)
	if b.stride == b.length {
		length = len(own)
	}
	unseen := 0 // bytes since the last look at the context
	for run := range slices.Chunk(own, max(length, 1)) {
		term = times(term, gap)
		for part := range slices.Chunk(run, chunk) {
			if unseen += len(part); unseen >= chunk {
				if unseen, err = 0, errs.FromContext(ctx); err != nil {
					return 0, err
				}
			}
			term = ^crc32.Update(^term, castagnoli, part)
		}
	}
	return times(term, pastZeros(b.stride-b.offset-b.length)), nil
}

// pastZeros is the factor by which n zero bytes multiply a CRC's register: x to the power 8n.
func pastZeros(n int64) uint32 {
	factor := uint32(1 << 31) // the highest bit is the lowest power
	for square := factor >> 8; n > 0; n, square = n>>1, times(square, square) {
		if n&1 == 1 {
			factor = times(factor, square)
		}
	}
	return factor
}

// times multiplies two polynomials modulo the CRC's.
func times(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
