package tokenizer

import (
	"iter"
	"strings"
	"unicode"
)

const noToken = -1

// An addedToken is found in the text as a whole, before the text is cut into words.
type addedToken struct {
	Content        string
	SingleWord     bool `json:"single_word"`
	LStrip, RStrip bool // it swallows the white space on that side
	Normalized     bool
	Special        bool

	id int
}

// addedTokens is a trie.
type addedTokens struct {
	token *addedToken
	next  map[byte]*addedTokens
}

// addTokens numbers the tokens as Python does, which ignores the ids in the file.
func (t *Tokenizer) addTokens(tokens []addedToken) error {
	next, seen := len(t.model.vocab), map[string]bool{"": true}
	for _, token := range tokens {
		if seen[token.Content] {
			continue
		}
		seen[token.Content] = true
		trie, text := &t.raw, token.Content
		if token.Normalized {
			trie, text = &t.normalized, t.normalize(text)
		}
		switch {
		case token.SingleWord:
			return unsupported("single_word, which the added token %.80q has,", token.Content)
		case token.RStrip && strings.TrimSpace(text) == "":
			return unsupported("rstrip on the blank added token %.80q", token.Content)
		}
		var known bool
		if token.id, known = t.model.vocab[token.Content]; !known {
			token.id = next
		}
		next, t.size = max(next, token.id+1), max(t.size, token.id+1)
		if t.texts[token.id] = token.Content; token.Special {
			delete(t.texts, token.id)
		}
		trie.insert(text, &token)
	}
	return nil
}

func (a *addedTokens) insert(text string, token *addedToken) {
	for _, b := range []byte(text) {
		if a.next == nil {
			a.next = map[byte]*addedTokens{}
		}
		if a.next[b] == nil {
			a.next[b] = new(addedTokens)
		}
		a = a.next[b]
	}
	a.token = token
}

// longest returns the longest token that text starts with, if any.
func (a *addedTokens) longest(text string) (token *addedToken, length int) {
	for i := range len(text) {
		if a = a.next[text[i]]; a == nil {
			break
		}
		if a.token != nil {
			token, length = a.token, i+1
		}
	}
	return token, length
}

// A span is an added token, or else the text between two, which is not empty.
type span struct {
	id    int
	text  string
	first bool // nothing comes before it
}

func (a *addedTokens) split(text string) iter.Seq[span] {
	return func(yield func(span) bool) {
		done := 0
		for i := 0; i < len(text); {
			token, length := a.longest(text[i:])
			if token == nil {
				i++
				continue
			}
			before := text[min(done, i):i]
			if token.LStrip {
				before = strings.TrimRightFunc(before, unicode.IsSpace)
			}
			if before != "" && !yield(span{noToken, before, done == 0}) || !yield(span{id: token.id}) {
				return
			}
			i += length
			if done = i; token.RStrip {
				done = len(text) - len(strings.TrimLeftFunc(text[i:], unicode.IsSpace))
			}
		}
		if done < len(text) {
			yield(span{noToken, text[done:], done == 0})
		}
	}
}
