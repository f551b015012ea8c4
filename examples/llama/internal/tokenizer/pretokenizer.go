package tokenizer

import (
	"iter"
	"strings"
	"unicode/utf8"
)

// A preTokenizer cuts text into words, across which nothing merges, and may respell
// them. first says that nothing comes before text. No text or word is empty.
type preTokenizer func(text string, first bool) iter.Seq[string]

func (t *Tokenizer) setPreTokenizers(all *step) error {
	add := func(p preTokenizer) { t.preTokenizers = append(t.preTokenizers, p) }
	for _, s := range all.flatten() {
		switch s.Type {
		case "ByteLevel":
			if on(s.AddPrefixSpace) {
				add(respell(func(text string, _ bool) string { return startWith(" ", text) }))
			}
			if on(s.UseRegex) {
				add(cut(gpt2Word))
			}
			add(respell(spellBytes))
		case "Digits":
			add(cut(s.digitsWord))
		case "Split":
			switch {
			case patterns[s.Pattern.Regex] == nil:
				return unsupported("the pre_tokenizer Split with the pattern %.300q", s.Pattern.Regex+s.Pattern.String)
			case s.Behavior != "Isolated" || s.Invert:
				return unsupported("the pre_tokenizer Split with the behavior %.80q and invert %t", s.Behavior, s.Invert)
			}
			add(cut(patterns[s.Pattern.Regex]))
		case "Metaspace":
			if err := s.completeMetaspace(); err != nil {
				return err
			}
			if add(respell(s.markSpaces)); on(s.Split) {
				add(cut(s.markedWord))
			}
		default:
			return unsupported("the pre_tokenizer %.80q", s.Type)
		}
	}
	return nil
}

// cut takes a function that gives the length of a text's first word.
func cut(word func(text string) int) preTokenizer {
	return func(text string, _ bool) iter.Seq[string] {
		return func(yield func(string) bool) {
			for text != "" {
				n := word(text)
				if !yield(text[:n]) {
					return
				}
				text = text[n:]
			}
		}
	}
}

func respell(change func(text string, first bool) string) preTokenizer {
	return func(text string, first bool) iter.Seq[string] {
		return func(yield func(string) bool) { yield(change(text, first)) }
	}
}

func startWith(prefix, text string) string {
	if strings.HasPrefix(text, prefix) {
		return text
	}
	return prefix + text
}

// A byte-level vocabulary spells each byte as a visible character. Those that Latin-1
// shows stand for themselves, and the rest take the characters from U+0100 on.
var characterOf, byteOf = func() (characters [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	spare := rune(0x100)
	for b := range rune(256) {
		if characters[b] = b; b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			characters[b] = spare
			spare++
		}
		bytes[characters[b]] = byte(b)
	}
	return characters, bytes
}()

func spellBytes(text string, _ bool) string {
	var spelled strings.Builder
	for _, b := range []byte(text) {
		spelled.WriteRune(characterOf[b])
	}
	return spelled.String()
}

func (s *step) digitsWord(text string) int {
	switch r, size := utf8.DecodeRuneInString(text); {
	case !isNumber(r):
		return run(text, func(r rune) bool { return !isNumber(r) })
	case s.IndividualDigits:
		return size
	}
	return run(text, isNumber)
}

// completeMetaspace fills in the prepend_scheme, which old files lack.
func (s *step) completeMetaspace() error {
	if !on(s.AddPrefixSpace) {
		s.PrependScheme = "never"
	} else if s.PrependScheme == "" {
		s.PrependScheme = "always"
	}
	switch {
	case s.PrependScheme != "always" && s.PrependScheme != "first" && s.PrependScheme != "never":
		return unsupported("Metaspace with the prepend_scheme %.80q", s.PrependScheme)
	case utf8.RuneCountInString(s.Replacement) != 1:
		return unsupported("Metaspace with the replacement %.80q", s.Replacement)
	}
	return nil
}

func (s *step) markSpaces(text string, first bool) string {
	text = strings.ReplaceAll(text, " ", s.Replacement)
	if s.PrependScheme == "always" || s.PrependScheme == "first" && first {
		return startWith(s.Replacement, text)
	}
	return text
}

func (s *step) markedWord(text string) int {
	if n := strings.Index(text[1:], s.Replacement); n >= 0 {
		return 1 + n
	}
	return len(text)
}
