package main

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A text is a source of passages that start at random places.
type text struct {
	alphabet []rune  // the characters that occur, in order
	ids      []int32 // the text, as places in the alphabet

	batch, length int
	seed          uint64
}

// loadText also sets the size of the vocabulary.
func loadText(set *settings) (*text, error) {
	data, err := readText(set)
	if err != nil {
		return nil, err
	}
	characters := bytes.Runes(data)
	if len(characters) <= set.context {
		return nil, fmt.Errorf("the text has %d characters, but must be longer than the context of %d", len(characters), set.context)
	}
	places := map[rune]int32{}
	for _, c := range characters {
		places[c] = 0
	}
	t := &text{alphabet: slices.Sorted(maps.Keys(places)), ids: characters, batch: set.batch, length: set.context + 1, seed: set.seed}
	for i, c := range t.alphabet {
		places[c] = int32(i)
	}
	for i, c := range characters {
		t.ids[i] = places[c]
	}
	set.vocabulary = len(t.alphabet)
	return t, nil
}

// readText gives UTF-8, with Unix's line ends.
func readText(set *settings) ([]byte, error) {
	if set.text == "" {
		return sentences(set.seed), nil
	}
	data, err := os.ReadFile(set.text)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data); err != nil {
		return nil, fmt.Errorf("%s: line %d is not UTF-8: save the file as UTF-8", set.text, 1+bytes.Count(data, []byte("\n")))
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), nil
}

func sentences(seed uint64) (all []byte) {
	dice := rand.New(rand.NewPCG(seed, 0))
	pick := func(words ...string) string { return words[dice.IntN(len(words))] }
	for range 4000 {
		all = fmt.Appendf(all, "%s %s %s%s\n",
			pick("The clown", "A dancer", "Our host", "Each mime", "My dog"),
			pick("lifts", "paints", "forgets", "juggles", "finds"),
			pick("the curtain", "a wig", "six boxes", "her cue", "every prop"),
			pick(".", "!", "?"))
	}
	return all
}

func (t *text) passages(d ops.Dispatcher, step int) ops.Handle {
	dice := rand.New(rand.NewPCG(t.seed, uint64(step)+1))
	ids := make([]int32, 0, t.batch*t.length)
	for range t.batch {
		ids = append(ids, t.ids[dice.IntN(len(t.ids)-t.length+1):][:t.length]...)
	}
	return ops.Reshape(d, ops.Const(d, tensor.Vector(ids)), t.batch, t.length)
}
