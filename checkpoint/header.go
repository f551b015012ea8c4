package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxEntry bounds the JSON of one tensor's type, shape and offsets.
const maxEntry = 8 << 10

// readHeader trusts no length until it has checked it against the file's size.
func readHeader(ctx context.Context, from Object) (*header, error) {
	size := from.Size()
	if size < lengthBytes {
		return nil, damaged("%d bytes are too few for safetensors", size)
	}
	var word [lengthBytes]byte
	if err := readFull(ctx, from, word[:], 0); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(word[:])
	if length > uint64(size-lengthBytes) || length > maxHeader {
		return nil, damaged("its header claims %d bytes, where the file has %d and the limit is %d: it is cut short, or not safetensors",
			length, size, maxHeader)
	}
	text := make([]byte, length)
	if err := readFull(ctx, from, text, lengthBytes); err != nil {
		return nil, err
	}
	h := &header{metadata: map[string]string{}, start: lengthBytes + int64(length)}
	if err := h.parse(text); err != nil {
		return nil, damaged("in its header, %v", err)
	}
	if err := h.unseal(); err != nil {
		return nil, err
	}
	return h, h.checkLayout(size - h.start)
}

func (h *header) parse(text []byte) error {
	if !utf8.Valid(text) {
		return errors.New("the text is not UTF-8")
	}
	err := eachField(text, func(name string, value json.RawMessage) error {
		if name == metadataKey {
			return h.parseMetadata(value)
		}
		e, err := parseEntry(name, value)
		if err != nil {
			return fmt.Errorf("tensor %.200q %w", name, err)
		}
		h.entries = append(h.entries, e)
		return nil
	})
	slices.SortFunc(h.entries, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return err
}

func (h *header) parseMetadata(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	return eachField(text, func(key string, value json.RawMessage) error {
		var note *string
		if json.Unmarshal(value, &note) != nil || note == nil {
			return fmt.Errorf("the metadata under %.200q is not a string", key)
		}
		h.metadata[key] = *note
		return nil
	})
}

func parseEntry(name string, text []byte) (entry, error) {
	e := entry{name: name}
	if len(text) > maxEntry {
		return e, fmt.Errorf("is described in %d bytes, past the limit of %d", len(text), maxEntry)
	}
	var shape, offsets []*int64 // pointers, since null would decode as 0
	fields := map[string]any{"dtype": &e.DType, "shape": &shape, "data_offsets": &offsets}
	err := eachField(text, func(key string, value json.RawMessage) error {
		if into := fields[key]; into != nil && json.Unmarshal(value, into) != nil {
			return fmt.Errorf("%s is %.80q", key, value)
		}
		return nil
	})
	if err != nil {
		return e, fmt.Errorf("is malformed: %w", err)
	}
	if e.DType == "" || shape == nil || len(offsets) != 2 {
		return e, errors.New("lacks a dtype, a shape or two data_offsets")
	}
	if slices.ContainsFunc(slices.Concat(shape, offsets), func(n *int64) bool { return n == nil || *n < 0 }) {
		return e, errors.New("has a length or an offset that is negative or null")
	}
	for _, n := range shape {
		if *n > math.MaxInt {
			return e, fmt.Errorf("has the length %d, which overflows", *n)
		}
		e.Shape = append(e.Shape, int(*n))
	}
	e.Offsets = [2]int64{*offsets[0], *offsets[1]}
	return e, nil
}

// eachField walks a JSON object. Unlike json.Unmarshal it refuses a repeated
// key, about which readers would disagree.
func eachField(text []byte, visit func(key string, value json.RawMessage) error) error {
	d := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := d.Token(); opening != json.Delim('{') {
		return fmt.Errorf("%.40q is not a JSON object", text)
	}
	seen := map[string]bool{}
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if seen[key] {
			return fmt.Errorf("%.200q comes twice", key)
		}
		seen[key] = true
		var value json.RawMessage
		if err := d.Decode(&value); err != nil {
			return err
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	if _, err := d.Token(); err != nil {
		return fmt.Errorf("the JSON object does not end: %w", err)
	}
	if _, err := d.Token(); err != io.EOF {
		return errors.New("something other than spaces follows the JSON object")
	}
	return nil
}

func (h *header) inFileOrder() []*entry {
	return h.sortedBy(func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.Offsets[0], b.Offsets[0]), cmp.Compare(a.Offsets[1], b.Offsets[1]))
	})
}

// checkLayout checks that the tensors fill the rest of the file exactly, so
// that loading them all allocates no more than its size.
func (h *header) checkLayout(size int64) error {
	var end int64
	for _, e := range h.inFileOrder() {
		if e.Offsets[0] != end || e.Offsets[1] < end {
			return damaged("tensor %.200q lies from %d to %d, but what comes before it ends at %d", e.name, e.Offsets[0], e.Offsets[1], end)
		}
		end = e.Offsets[1]
		want := big.NewInt(int64(typeNamed(e.DType).Size()))
		if want.Sign() == 0 {
			continue // only reading it is an error
		}
		for _, n := range e.Shape {
			want.Mul(want, big.NewInt(int64(n)))
		}
		if has := end - e.Offsets[0]; want.Cmp(big.NewInt(has)) != 0 {
			return damaged("tensor %.200q has %d bytes, but %s of shape %v takes %v", e.name, has, e.DType, e.Shape, want)
		}
	}
	if end != size {
		return damaged("its tensors take %d bytes, but %d follow the header", end, size)
	}
	return nil
}
