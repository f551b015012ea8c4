package checkpoint

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/internal/numeric/dense"
	"github.com/troupe-engine/troupe/tensor"
)

// maxRead bounds one request to a store. Each can cost a round trip, so it is
// larger than a chunk.
const maxRead = 64 << 20

// decode reads each byte once, from first to last, unless the object is a Downloader.
func decode(ctx context.Context, from Object) (*Checkpoint, error) {
	h, err := readHeader(ctx, from)
	if err != nil {
		return nil, err
	}
	return h.readAll(ctx, from)
}

func (h *header) readAll(ctx context.Context, from Object) (_ *Checkpoint, err error) {
	var size int64
	for _, e := range h.entries {
		if _, err := e.elementType(); err != nil {
			return nil, err
		}
		size = max(size, e.Offsets[1])
	}
	if size > int64(dense.MaxBytes()) {
		return nil, errs.New(errs.ResourceExhausted, "the tensors take %d bytes, past the %d of this machine or container: open the file and read them one by one",
			size, dense.MaxBytes())
	}
	c := &Checkpoint{Step: h.step, Tensors: map[string]*tensor.Tensor{}, Metadata: h.metadata}
	if whole, ok := from.(cloud.Downloader); ok {
		if err := h.download(ctx, whole, c.Tensors); err != nil {
			return nil, err
		}
		return c, nil
	}
	for _, e := range h.inFileOrder() {
		if c.Tensors[e.name], err = h.readTensor(ctx, from, e); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (e *entry) elementType() (tensor.DType, error) {
	t := typeNamed(e.DType)
	if t == 0 {
		return 0, errs.Invalid("tensor %.200q has the element type %.40q, which Troupe lacks", e.name, e.DType)
	}
	return t, nil
}

func (e *entry) allocate() (*tensor.Tensor, error) {
	dtype, err := e.elementType()
	if err != nil {
		return nil, err
	}
	t, err := tensor.Zeros(dtype, e.Shape...)
	if err != nil {
		return nil, fmt.Errorf("tensor %.200q: %w", e.name, err)
	}
	return t, nil
}

func (h *header) readTensor(ctx context.Context, from Object, e *entry) (*tensor.Tensor, error) {
	t, err := e.allocate()
	if err != nil {
		return nil, err
	}
	if err := readFull(ctx, from, (*dense.Tensor)(t).Bytes(), h.start+e.Offsets[0]); err != nil {
		return nil, err
	}
	return h.accept(e, t)
}

// accept checks a tensor that holds the file's bytes, and puts them in this machine's order.
func (h *header) accept(e *entry, t *tensor.Tensor) (*tensor.Tensor, error) {
	data := (*dense.Tensor)(t).Bytes()
	check := elementCheck{entry: e, sealed: h.sealed}
	check.add(data)
	if err := check.err(); err != nil {
		return nil, err
	}
	if bigEndian {
		return tensor.FromBytes(t.DType(), data, e.Shape...)
	}
	return t, nil
}

// An elementCheck looks for damage in one tensor's bytes, a piece at a time.
type elementCheck struct {
	*entry
	sealed  bool
	crc     uint32
	badBool bool
}

func (c *elementCheck) add(data []byte) {
	if c.sealed {
		c.crc = crc32.Update(c.crc, castagnoli, data)
	}
	if c.DType == typeNames[tensor.Bool] && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
		c.badBool = true
	}
}

func (c *elementCheck) err() error {
	switch {
	case c.sealed && c.crc != c.sum:
		return damaged("tensor %.200q does not match its checksum", c.name)
	case c.badBool:
		return damaged("tensor %.200q has a bool that is neither 0 nor 1", c.name)
	}
	return nil
}

// verifyBuffer is the most that verify holds, and asks a store for at once.
const verifyBuffer = 16 << 20

// verify returns what readAll would say of the file's content, and keeps no tensor.
func (h *header) verify(ctx context.Context, from Object) error {
	offset, end := h.start, from.Size()
	buffer := make([]byte, min(end-offset, verifyBuffer))
	var unchecked []byte
	for _, e := range h.inFileOrder() {
		if _, err := e.elementType(); err != nil {
			return err
		}
		check := elementCheck{entry: e, sealed: h.sealed}
		for left := e.Offsets[1] - e.Offsets[0]; left > 0; {
			if len(unchecked) == 0 {
				unchecked = buffer[:min(end-offset, verifyBuffer)]
				if err := readFull(ctx, from, unchecked, offset); err != nil {
					return err
				}
				offset += int64(len(unchecked))
			}
			n := min(left, int64(len(unchecked)))
			check.add(unchecked[:n])
			unchecked, left = unchecked[n:], left-n
		}
		if err := check.err(); err != nil {
			return err
		}
	}
	return nil
}

func readFull(ctx context.Context, from Object, p []byte, offset int64) error {
	for part := range slices.Chunk(p, maxRead) {
		if err := errs.FromContext(ctx); err != nil {
			return err
		}
		n, err := from.ReadAt(ctx, part, offset)
		if offset += int64(n); n < len(part) {
			// Not errors.Is: a broken connection can wrap io.EOF, and is no damage.
			if err == nil || err == io.EOF {
				return damaged("it ends early, at byte %d", offset)
			}
			return err
		}
	}
	return nil
}
