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
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxField bounds the JSON of a tensor's type, shape or offsets.
const maxField = 8 << 10

// readHeader trusts no length until it has checked it against the file's size.
func readHeader(ctx context.Context, from Object) (*header, error) {
	size := from.Size()
	if size < lengthBytes {
		return nil, damaged("%d bytes are too few for safetensors", size)
	}
	word := make([]byte, lengthBytes)
	if err := readFull(ctx, from, word, 0); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(word)
	if length > uint64(size-lengthBytes) || length > maxHeader {
		start := make([]byte, min(size-lengthBytes, sniffBytes))
		if err := readFull(ctx, from, start, lengthBytes); err != nil {
			return nil, err
		}
		return nil, cmp.Or(sniff(word, start), damaged("its header claims %d bytes, where the file has %d and the limit is %d: it is cut short, or not safetensors",
			length, size, maxHeader))
	}
	text := make([]byte, length)
	if err := readFull(ctx, from, text, lengthBytes); err != nil {
		return nil, err
	}
	h := &header{metadata: map[string]string{}, start: lengthBytes + int64(length)}
	if err := h.parse(text); err != nil {
		return nil, cmp.Or(sniff(word, text), damaged("in its header, %v", err))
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
	entries := map[string]entry{}
	err := eachField(text, func(name string, value json.RawMessage) error {
		if name == metadataKey {
			return h.parseMetadata(value)
		}
		e, err := parseEntry(name, value)
		if err != nil {
			return fmt.Errorf("tensor %.200q %w", name, err)
		}
		entries[name] = e
		return nil
	})
	h.entries = slices.SortedFunc(maps.Values(entries), func(a, b entry) int { return strings.Compare(a.name, b.name) })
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
	var shape, offsets []*int64 // pointers, since null would decode as 0
	fields := map[string]any{"dtype": (*dtypeName)(&e.DType), "shape": &shape, "data_offsets": &offsets}
	set := func(key string, value json.RawMessage) error {
		switch into := fields[key]; {
		case into == nil:
		case len(value) > maxField:
			return fmt.Errorf("%s takes %d bytes, past the limit of %d", key, len(value), maxField)
		case json.Unmarshal(value, into) != nil:
			return fmt.Errorf("%s is %.80q", key, value)
		}
		return nil
	}
	var err error
	if list := []json.RawMessage(nil); text[0] == '[' && len(text) <= maxField && json.Unmarshal(text, &list) == nil && len(list) == len(fields) {
		// Python's reader takes the fields as a list too.
		err = cmp.Or(set("dtype", list[0]), set("shape", list[1]), set("data_offsets", list[2]))
	} else {
		err = eachField(text, set)
	}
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

// A dtypeName is a string or, as Python's reader allows, an object with that one key.
type dtypeName string

func (n *dtypeName) UnmarshalJSON(text []byte) error {
	if keys := map[string]any(nil); text[0] == '{' && json.Unmarshal(text, &keys) == nil && len(keys) == 1 {
		for key := range keys {
			*n = dtypeName(key)
		}
		return nil
	}
	return json.Unmarshal(text, (*string)(n))
}

// eachField walks a JSON object. Unlike json.Unmarshal it heeds the case of keys.
// Callers keep the last value of a repeated key, as Python's readers do.
func eachField(text []byte, visit func(key string, value json.RawMessage) error) error {
	d := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := d.Token(); opening != json.Delim('{') {
		return fmt.Errorf("%.40q is not a JSON object", text)
	}
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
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
// that loading them all allocates memory in proportion to its size.
func (h *header) checkLayout(size int64) error {
	var end int64
	for _, e := range h.inFileOrder() {
		if e.Offsets[0] != end || e.Offsets[1] < end {
			return damaged("tensor %.200q lies from %d to %d, but what comes before it ends at %d", e.name, e.Offsets[0], e.Offsets[1], end)
		}
		end = e.Offsets[1]
		bits := 8 * typeNamed(e.DType).Size()
		if t := narrowTypes[e.DType]; t != nil {
			bits = t.bits
		} else if bits == 0 {
			continue // only reading it is an error
		}
		want := big.NewInt(int64(bits))
		for _, n := range e.Shape {
			want.Mul(want, big.NewInt(int64(n)))
		}
		if want := new(big.Rat).SetFrac(want, big.NewInt(8)); want.Cmp(big.NewRat(e.size(), 1)) != 0 {
			return damaged("tensor %.200q has %d bytes, but %s of shape %v takes %s", e.name, e.size(), e.DType, e.Shape, want.RatString())
		}
	}
	if end != size {
		return damaged("its tensors take %d bytes, but %d follow the header", end, size)
	}
	return nil
}
