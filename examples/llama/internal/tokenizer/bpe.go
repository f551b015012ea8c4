package tokenizer

import (
	"container/heap"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

type modelFile struct {
	Type         string
	Vocab        json.RawMessage // its form depends on the type
	Merges       []any
	Dropout      float64
	UnkToken     *string `json:"unk_token"`
	Prefix       string  `json:"continuing_subword_prefix"`
	Suffix       string  `json:"end_of_word_suffix"`
	FuseUnk      bool    `json:"fuse_unk"`
	ByteFallback bool    `json:"byte_fallback"`
	IgnoreMerges bool    `json:"ignore_merges"`
}

// A bpe encodes a word: it starts from characters, and merges neighbours.
type bpe struct {
	vocab        map[string]int
	merges       map[[2]int]merge
	bytes        map[byte]int // for the characters that vocab lacks
	unknown      int          // for those that bytes lacks too; with noToken they are dropped
	fuseUnknown  bool
	ignoreMerges bool // for a word that is a token
}

type merge struct{ rank, id int }

func newBPE(f *modelFile) (*bpe, error) {
	switch {
	case f.Type != "BPE" && (f.Type != "" || f.Merges == nil): // old files give no type
		return nil, unsupported("the model type %.80q", f.Type)
	case f.Dropout != 0:
		return nil, unsupported("the model's dropout")
	case f.Prefix != "":
		return nil, unsupported("the model's continuing_subword_prefix")
	case f.Suffix != "":
		return nil, unsupported("the model's end_of_word_suffix")
	case f.Vocab == nil || f.Merges == nil:
		return nil, errors.New(`the model lacks its "vocab" or its "merges"`)
	}
	m := &bpe{merges: map[[2]int]merge{}, bytes: map[byte]int{}, unknown: noToken, fuseUnknown: f.FuseUnk, ignoreMerges: f.IgnoreMerges}
	if err := json.Unmarshal(f.Vocab, &m.vocab); err != nil {
		return nil, fmt.Errorf("in the model's vocab: %w", err)
	}
	for token, id := range m.vocab {
		if id < 0 || id >= math.MaxInt32 {
			return nil, fmt.Errorf("the token %.80q has the id %d", token, id)
		}
	}
	if f.UnkToken != nil {
		var ok bool
		if m.unknown, ok = m.vocab[*f.UnkToken]; !ok {
			return nil, fmt.Errorf("the unk_token %.80q is not in the vocab", *f.UnkToken)
		}
	}
	for b := range 256 {
		if id, ok := m.vocab[fmt.Sprintf("<0x%02X>", b)]; ok && f.ByteFallback {
			m.bytes[byte(b)] = id
		}
	}
	for rank, entry := range f.Merges {
		if err := m.addMerge(rank, entry); err != nil {
			return nil, fmt.Errorf("merge %d: %w", rank, err)
		}
	}
	return m, nil
}

// addMerge takes ["a", "b"], or the older "a b".
func (m *bpe) addMerge(rank int, entry any) error {
	var left, right string
	switch entry := entry.(type) {
	case string:
		if strings.HasPrefix(entry, "#version") {
			return nil
		}
		left, right, _ = strings.Cut(entry, " ")
	case []any:
		if len(entry) == 2 {
			left, _ = entry[0].(string)
			right, _ = entry[1].(string)
		}
	}
	if left == "" || right == "" {
		return fmt.Errorf("%.80q is not a pair of tokens", fmt.Sprint(entry))
	}
	for _, token := range []string{left, right, left + right} {
		if _, ok := m.vocab[token]; !ok {
			return fmt.Errorf("%.80q is not in the vocab", token)
		}
	}
	m.merges[[2]int{m.vocab[left], m.vocab[right]}] = merge{rank, m.vocab[left+right]}
	return nil
}

func (m *bpe) appendIDs(ids []int, word string) []int {
	if id, ok := m.vocab[word]; ok && m.ignoreMerges {
		return append(ids, id)
	}
	start := len(ids)
	ids = m.appendCharacters(ids, word)
	return ids[:start+m.merge(ids[start:])]
}

func (m *bpe) appendCharacters(ids []int, word string) []int {
	owed := false // an unknown token, which as in Python comes after any byte tokens that follow
	for i, r := range word {
		character := word[i : i+utf8.RuneLen(r)]
		if id, ok := m.vocab[character]; ok {
			if owed {
				ids = append(ids, m.unknown)
			}
			ids, owed = append(ids, id), false
		} else if spelled, ok := m.appendBytes(ids, character); ok {
			ids = spelled
		} else if m.unknown != noToken {
			if owed && !m.fuseUnknown {
				ids = append(ids, m.unknown)
			}
			owed = true
		}
	}
	if owed {
		ids = append(ids, m.unknown)
	}
	return ids
}

func (m *bpe) appendBytes(ids []int, character string) ([]int, bool) {
	for _, b := range []byte(character) {
		id, ok := m.bytes[b]
		if !ok {
			return nil, false
		}
		ids = append(ids, id)
	}
	return ids, true
}

// merge merges ids in place, by rank and then from the left, and returns how many
// remain. It keeps a heap, since with no pre-tokenizer a word is a whole text.
func (m *bpe) merge(ids []int) (n int) {
	type link struct{ previous, next int }
	links := make([]link, len(ids))
	pairAt := func(i int) (merge, bool) {
		if i < 0 || links[i].next == len(ids) {
			return merge{}, false
		}
		pair, ok := m.merges[[2]int{ids[i], ids[links[i].next]}]
		return pair, ok
	}
	var queue candidates
	offer := func(i int) {
		if pair, ok := pairAt(i); ok {
			heap.Push(&queue, candidate{pair, i})
		}
	}
	for i := range ids {
		links[i] = link{i - 1, i + 1}
		offer(i)
	}
	for len(queue) > 0 {
		c := heap.Pop(&queue).(candidate)
		if now, ok := pairAt(c.at); !ok || now.id != c.id {
			continue // one of the two has been merged since
		}
		right := links[c.at].next
		ids[c.at], ids[right] = c.id, noToken
		after := links[right].next
		if links[c.at].next = after; after < len(ids) {
			links[after].previous = c.at
		}
		offer(links[c.at].previous)
		offer(c.at)
	}
	for i := 0; i < len(ids); i = links[i].next {
		ids[n] = ids[i]
		n++
	}
	return n
}

type candidate struct {
	merge
	at int
}

type candidates []candidate

func (c candidates) Len() int      { return len(c) }
func (c candidates) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *candidates) Push(x any)   { *c = append(*c, x.(candidate)) }

func (c candidates) Less(i, j int) bool {
	return c[i].rank < c[j].rank || c[i].rank == c[j].rank && c[i].at < c[j].at
}

func (c *candidates) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
