package main

import (
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/troupe-engine/troupe/ops"
	"github.com/troupe-engine/troupe/tensor"
)

// A text is a source of passages that start at random places.
type text struct {
	bytes    []byte
	alphabet []byte     // the bytes that occur, in order
	ids      [256]int32 // their places in it

	batch, length int
	seed          uint64
}

// loadText also sets the size of the vocabulary.
func loadText(set *settings) (t *text, err error) {
	t = &text{batch: set.batch, length: set.context + 1, seed: set.seed}
	if set.text == "" {
		t.bytes = sentences(set.seed)
	} else if t.bytes, err = os.ReadFile(set.text); err != nil {
		return nil, err
	}
	if len(t.bytes) < t.length {
		return nil, fmt.Errorf("the text has %d bytes, but must be longer than the context of %d", len(t.bytes), set.context)
	}
	var occurs [256]bool
	for _, b := range t.bytes {
		occurs[b] = true
	}
	for b := range occurs {
		if occurs[b] {
			t.ids[b], t.alphabet = int32(len(t.alphabet)), append(t.alphabet, byte(b))
		}
	}
	set.vocabulary = len(t.alphabet)
	return t, nil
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
		for _, b := range t.bytes[dice.IntN(len(t.bytes)-t.length+1):][:t.length] {
			ids = append(ids, t.ids[b])
		}
	}
	return ops.Reshape(d, ops.Const(d, tensor.Vector(ids)), t.batch, t.length)
}
