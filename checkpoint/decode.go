package checkpoint

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/troupe-engine/troupe/checkpoint/internal/cloud"
	"github.com/troupe-engine/troupe/internal/errs"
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
	return (&openedFile{header: h, object: from}).contents().readAll(ctx)
}

func (f *openedFile) readAll(ctx context.Context) (_ map[string]*tensor.Tensor, err error) {
	tensors := map[string]*tensor.Tensor{}
	if whole, ok := f.object.(cloud.Downloader); ok {
		return tensors, f.download(ctx, whole, tensors)
	}
	for _, e := range f.inFileOrder() {
		if tensors[e.name], err = f.readTensor(ctx, e); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// elementType is that of the tensor in memory.
func (e *entry) elementType() (tensor.DType, error) {
	if narrowTypes[e.DType] != nil {
		return tensor.BFloat16, nil
	}
	t := typeNamed(e.DType)
	if t == 0 {
		return 0, errs.Invalid("tensor %.200q has the element type %.40q, which Troupe lacks", e.name, e.DType)
	}
	return t, nil
}

func (e *entry) allocate(shape []int) (*tensor.Tensor, error) {
	dtype, err := e.elementType()
	if err != nil {
		return nil, err
	}
	t, err := tensor.Zeros(dtype, shape...)
	if err != nil {
		return nil, fmt.Errorf("tensor %.200q: %w", e.name, err)
	}
	return t, nil
}

func (f *openedFile) readTensor(ctx context.Context, e *entry) (*tensor.Tensor, error) {
	t, err := e.allocate(e.Shape)
	if err != nil {
		return nil, err
	}
	if err := readFull(ctx, f.object, e.stored(memoryOf(t)), f.start+e.Offsets[0]); err != nil {
		return nil, err
	}
	return f.accept(e, t)
}

// accept checks a tensor that holds the file's bytes, and makes them its elements.
func (h *header) accept(e *entry, t *tensor.Tensor) (*tensor.Tensor, error) {
	if err := h.check(e, h.addToSum(0, e.stored(memoryOf(t)))); err != nil {
		return nil, err
	}
	e.convert(memoryOf(t))
	return inNativeOrder(t)
}

func inNativeOrder(t *tensor.Tensor) (*tensor.Tensor, error) {
	if bigEndian {
		return tensor.FromBytes(t.DType(), memoryOf(t), t.Shape()...)
	}
	return t, nil
}

// addToSum does nothing for a file that has no checksums.
func (h *header) addToSum(sum uint32, data []byte) uint32 {
	if !h.sealed {
		return 0
	}
	return crc32.Update(sum, castagnoli, data)
}

func (h *header) check(e *entry, sum uint32) error {
	if sum != e.sum {
		return damaged("tensor %.200q does not match its checksum", e.name)
	}
	return nil
}

// verifyBuffer is the most that verify holds, and asks a store for at once.
const verifyBuffer = 16 << 20

// verify returns what readAll would say of the file's content, and keeps no tensor.
func (f *openedFile) verify(ctx context.Context) error {
	offset, end := f.start, f.object.Size()
	buffer := make([]byte, min(end-offset, verifyBuffer))
	var unchecked []byte
	for _, e := range f.inFileOrder() {
		if _, err := e.elementType(); err != nil {
			return err
		}
		var sum uint32
		for left := e.size(); left > 0; {
			if len(unchecked) == 0 {
				unchecked = buffer[:min(end-offset, verifyBuffer)]
				if err := readFull(ctx, f.object, unchecked, offset); err != nil {
					return err
				}
				offset += int64(len(unchecked))
			}
			n := min(left, int64(len(unchecked)))
			sum = f.addToSum(sum, unchecked[:n])
			unchecked, left = unchecked[n:], left-n
		}
		if err := f.check(e, sum); err != nil {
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
