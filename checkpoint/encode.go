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
	"github.com/troupe-engine/troupe/internal/numeric/dense"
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
	h.seal()

	out := &encoding{ctx: ctx}
	fields := map[string]any{metadataKey: h.metadata}
	// Widest first, so that every tensor is aligned for a reader that maps the file.
	width := func(e *entry) int { return c.Tensors[e.name].DType().Size() }
	for _, e := range h.sortedBy(func(a, b *entry) int { return width(b) - width(a) }) {
		t := c.Tensors[e.name]
		e.Offsets = [2]int64{out.left, out.left + int64(t.Len()*width(e))}
		fields[e.name], out.tensors, out.left = e, append(out.tensors, t), e.Offsets[1]
	}
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	if len(text) > maxHeader {
		return nil, errs.Invalid("the names and metadata take %d bytes, past the limit of %d", len(text), maxHeader)
	}
	out.head = append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	out.size = out.left + int64(len(out.head))
	out.Rewind()
	return out, nil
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
	return (*dense.Tensor)(t).Bytes()
}

// Size lets a store plan its upload.
func (e *encoding) Size() int64 { return e.size }

// Rewind lets a store start its upload again.
func (e *encoding) Rewind() { e.current, e.next, e.left = e.head, e.tensors, e.size }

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
