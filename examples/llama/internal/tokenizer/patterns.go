package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// patterns has, for each regular expression that we know, a function that gives the
// length of its match at the start of a text. Package regexp cannot look ahead, and an
// engine that can would let a file choose how long encoding takes.
var patterns = map[string]func(text string) int{
	`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`:                                          gpt2Word,
	`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`: llama3Word,
}

var contractions = []string{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}

func gpt2Word(text string) int {
	for _, c := range contractions {
		if strings.HasPrefix(text, c) {
			return len(c)
		}
	}
	for _, class := range []func(rune) bool{isLetter, isNumber, isOther} {
		if n := spaceAndRun(text, class); n > 0 {
			return n
		}
	}
	return spaces(text)
}

func llama3Word(text string) int {
	r, size := utf8.DecodeRuneInString(text)
	if r == '\'' {
		for _, c := range contractions {
			if start := firstRunes(text, len(c)); strings.EqualFold(start, c) {
				return len(start)
			}
		}
	}
	if isNumber(r) {
		return run(firstRunes(text, 3), isNumber)
	}
	if !isLineEnd(r) {
		if n := run(text[size:], isLetter); n > 0 || isLetter(r) {
			return size + n
		}
	}
	if n := spaceAndRun(text, isOther); n > 0 {
		return n + run(text[n:], isLineEnd)
	}
	if last := strings.LastIndexAny(text[:run(text, unicode.IsSpace)], "\r\n"); last >= 0 {
		return last + 1
	}
	return spaces(text)
}

// run measures the characters of a class that text starts with.
func run(text string, class func(rune) bool) int {
	return len(text) - len(strings.TrimLeftFunc(text, class))
}

// spaceAndRun is run, which one space may precede.
func spaceAndRun(text string, class func(rune) bool) int {
	rest := strings.TrimPrefix(text, " ")
	if n := run(rest, class); n > 0 {
		return len(text) - len(rest) + n
	}
	return 0
}

// spaces measures white space. It leaves the last of several to the next word.
func spaces(text string) int {
	n := run(text, unicode.IsSpace)
	if _, last := utf8.DecodeLastRuneInString(text[:n]); last < n && n < len(text) {
		return n - last
	}
	return n
}

func firstRunes(text string, n int) string {
	for i := range text {
		if n--; n < 0 {
			return text[:i]
		}
	}
	return text
}

func isLetter(r rune) bool  { return unicode.IsLetter(r) || newLetters.has(r) }
func isNumber(r rune) bool  { return unicode.IsNumber(r) || newNumbers.has(r) }
func isOther(r rune) bool   { return !isLetter(r) && !isNumber(r) && !unicode.IsSpace(r) }
func isLineEnd(r rune) bool { return r == '\r' || r == '\n' }

// ranges holds the first and last characters of each, ascending.
type ranges [][2]rune

func (rs ranges) has(r rune) bool {
	return r >= rs[0][0] && slices.ContainsFunc(rs, func(each [2]rune) bool { return each[0] <= r && r <= each[1] })
}

// What Python's tokenizers 0.22 counts as letters and numbers, and Go's Unicode 15 lacks.
var (
	newLetters = ranges{
		{0x1C89, 0x1C8A}, {0xA7CB, 0xA7CD}, {0xA7DA, 0xA7DC}, {0x105C0, 0x105F3}, {0x10D4A, 0x10D65}, {0x10D6F, 0x10D85},
		{0x10EC2, 0x10EC4}, {0x11380, 0x11389}, {0x1138B, 0x1138B}, {0x1138E, 0x1138E}, {0x11390, 0x113B5}, {0x113B7, 0x113B7},
		{0x113D1, 0x113D1}, {0x113D3, 0x113D3}, {0x11BC0, 0x11BE0}, {0x13460, 0x143FA}, {0x16100, 0x1611D}, {0x16D40, 0x16D6C},
		{0x18CFF, 0x18CFF}, {0x1E5D0, 0x1E5ED}, {0x1E5F0, 0x1E5F0}, {0x2EBF0, 0x2EE5D},
	}
	newNumbers = ranges{
		{0x10D40, 0x10D49}, {0x116D0, 0x116E3}, {0x11BF0, 0x11BF9}, {0x16130, 0x16139}, {0x16D70, 0x16D79}, {0x1CCF0, 0x1CCF9},
		{0x1E5F1, 0x1E5FA},
	}
)
