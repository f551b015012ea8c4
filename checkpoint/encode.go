package checkpoint

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe-engine/troupe/internal/errs"
	"github.com/troupe-engine/troupe/tensor"
)

// An encoding reads as the bytes of a file, straight from the tensors' memory.
// One Checkpoint always gives the same bytes.
type encoding struct {
	ctx     context.Context
	head    []byte
	tensors []*tensor.Tensor
	current []byte
	next    []*tensor.Tensor
	size    int64
	left    int64
}

func encode(ctx context.Context, c *Checkpoint) (*encoding, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	h := &header{metadata: map[string]string{}, step: c.Step}
	maps.Copy(h.metadata, c.Metadata)
	for _, name := range slices.Sorted(maps.Keys(c.Tensors)) {
		t := c.Tensors[name]
		e := entry{name: name, DType: typeNames[t.DType()], Shape: t.Shape()}
		for part := range slices.Chunk(elements(t), chunk) {
			if err := errs.FromContext(ctx); err != nil {
				return nil, err
			}
			e.sum = crc32.Update(e.sum, castagnoli, part)
		}
		h.entries = append(h.entries, e)
	}
	head, order, err := h.layOut()
	if err != nil {
		return nil, err
	}
	out := &encoding{ctx: ctx, head: head, size: int64(len(head))}
	for _, e := range order {
		out.tensors, out.size = append(out.tensors, c.Tensors[e.name]), out.size+e.size()
	}
	out.Rewind()
	return out, nil
}

// layOut seals h and gives its entries their offsets. It returns what comes before
// the elements, and the order of those.
func (h *header) layOut() (head []byte, order []*entry, err error) {
	h.seal()
	fields := map[string]any{metadataKey: h.metadata}
	// Widest first, so that every tensor is aligned for a reader that maps the file.
	order = h.sortedBy(func(a, b *entry) int { return typeNamed(b.DType).Size() - typeNamed(a.DType).Size() })
	var end int64
	for _, e := range order {
		e.Offsets = [2]int64{end, end + sizeOf(typeNamed(e.DType), e.Shape)}
		fields[e.name], end = e, e.Offsets[1]
	}
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, nil, err
	}
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	if len(text) > maxHeader {
		return nil, nil, errs.Invalid("the names and metadata take %d bytes, past the limit of %d", len(text), maxHeader)
	}
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), order, nil
}

func (c *Checkpoint) check() error {
	if c == nil {
		return errs.Invalid("the checkpoint is nil")
	}
	if c.Step < 0 {
		return errs.Invalid("the step is %d, but cannot be negative", c.Step)
	}
	for name, t := range c.Tensors {
		switch {
		case name == metadataKey:
			return errs.Invalid("a tensor cannot be named %q", name)
		case !utf8.ValidString(name):
			return errs.Invalid("the name %q is not UTF-8", name)
		case t.DType() == 0:
			return errs.Invalid("tensor %q is nil or was never made", name)
		}
	}
	for key, value := range c.Metadata {
		switch {
		case strings.HasPrefix(key, reserved):
			return errs.Invalid("the metadata key %q is reserved, like all that start with %q", key, reserved)
		case !utf8.ValidString(key) || !utf8.ValidString(value):
			return errs.Invalid("the metadata under %q is not UTF-8: put bytes in a tensor", key)
		}
	}
	return nil
}

// elements returns t's bytes in the file's order, as a view where it can.
func elements(t *tensor.Tensor) []byte {
	if bigEndian {
		return t.AppendBytes(nil)
	}
	return memoryOf(t)
}

// Size lets a store plan its upload.
func (e *encoding) Size() int64 { return e.size }

// Rewind lets a store start its upload again.
func (e *encoding) Rewind() { e.current, e.next, e.left = e.head, e.tensors, e.size }

func (e *encoding) unread() int64 { return e.left }

func (e *encoding) Read(p []byte) (n int, err error) {
	if err := errs.FromContext(e.ctx); err != nil {
		return 0, err
	}
	if e.left == 0 {
		return 0, io.EOF
	}
	for n < len(p) && e.left > 0 {
		if len(e.current) == 0 {
			e.current, e.next = elements(e.next[0]), e.next[1:]
		}
		copied := copy(p[n:], e.current)
		n, e.current, e.left = n+copied, e.current[copied:], e.left-int64(copied)
	}
	return n, nil
}
