// Package tokenizer turns text into token ids and back, as Hugging Face's
// tokenizers library does with the same tokenizer.json.
//
// It has the byte-pair encodings that Llama models use: byte-level ones, and those
// in the style of SentencePiece. A file that asks for anything else is refused with
// the name of the setting. Encoding n bytes takes time of the order of n log n.
package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	// The steps of encoding, in order.
	raw           addedTokens // found in the text as it came
	normalizers   []func(string) string
	normalized    addedTokens // found in what the normalizers give
	preTokenizers []preTokenizer
	model         *bpe
	before, after []int

	maxLength int // of an encoding that the file does not ask to truncate

	texts    map[int]string // by id, without the special tokens
	size     int            // the greatest id plus one
	decoders []decoder
}

// Encode returns the ids of text, with those that the file puts around every text,
// such as a start token. A special token that is spelled out in text becomes its id.
// Text that is not UTF-8 is an error.
func (t *Tokenizer) Encode(text string) ([]int, error) {
	if err := checkUTF8(text); err != nil {
		return nil, err
	}
	ids := slices.Clone(t.before)
	for outer := range t.raw.split(text) {
		if outer.id != noToken {
			ids = append(ids, outer.id)
			continue
		}
		for inner := range t.normalized.split(t.normalize(outer.text)) {
			if inner.id != noToken {
				ids = append(ids, inner.id)
			} else {
				ids = t.appendWords(ids, t.preTokenizers, inner.text, outer.first && inner.first)
			}
		}
	}
	if ids = append(ids, t.after...); len(ids) > t.maxLength {
		return nil, fmt.Errorf("the text has %d tokens, and the tokenizer's truncation to %d is not supported", len(ids), t.maxLength)
	}
	return ids, nil
}

func checkUTF8(text string) error {
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], replacement) {
			return fmt.Errorf("the text is not UTF-8: byte %d is %#02x", i, text[i])
		}
	}
	return nil
}

func (t *Tokenizer) normalize(text string) string {
	for _, step := range t.normalizers {
		text = step(text)
	}
	return text
}

// appendWords has steps cut text into words, and appends the ids of each.
func (t *Tokenizer) appendWords(ids []int, steps []preTokenizer, text string, first bool) []int {
	if len(steps) == 0 {
		return t.model.appendIDs(ids, text)
	}
	for word := range steps[0](text, first) {
		ids, first = t.appendWords(ids, steps[1:], word, first), false
	}
	return ids
}

// Decode returns the text of ids. It leaves out special tokens and unknown ids,
// and gives U+FFFD for bytes that are not UTF-8.
func (t *Tokenizer) Decode(ids []int) string {
	s := t.NewStream()
	for _, id := range ids {
		s.write(id)
	}
	return s.Flush()
}

// A Stream decodes one text a token at a time, for one goroutine. All that Next
// and then Flush return adds up to what Decode gives, and no part splits a character.
//
// To decode what follows a prompt, give it the prompt's ids first: some tokenizers
// drop the space at the start of a text.
type Stream struct {
	texts map[int]string
	first sink
	ready strings.Builder
}

// NewStream starts a text.
func (t *Tokenizer) NewStream() *Stream {
	s := &Stream{texts: t.texts}
	s.first = sink{write: func(text string) { s.ready.WriteString(text) }, end: func() {}}
	for _, d := range slices.Backward(t.decoders) {
		s.first = d(s.first)
	}
	return s
}

// Next returns the text that id settles, which may be none.
func (s *Stream) Next(id int) string {
	s.write(id)
	return s.take()
}

// Flush ends the text, and returns what was held back.
func (s *Stream) Flush() string {
	s.first.end()
	return s.take()
}

func (s *Stream) write(id int) {
	if token, ok := s.texts[id]; ok {
		s.first.write(token)
	}
}

func (s *Stream) take() string {
	defer s.ready.Reset()
	return s.ready.String()
}
