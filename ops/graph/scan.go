package graph

import (
	"encoding/binary"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/internal/errs"
)

const marks = "()[]=:@"

// A token is a word, bare or quoted, or one of the marks.
type token struct {
	text string
	mark bool
}

// A scanner cuts the text form into lines of tokens. After the first error it
// yields nothing, so that a parser checks once a line.
type scanner struct {
	rest   string
	line   int
	tokens []token // what is left of the line
	err    error
	// sum covers the tokens up to the end of this line, and before those up to
	// its start. Spacing, comments and the kind of line end do not count.
	sum, before uint32

	room   []token
	summed []byte
}

func newScanner(text []byte) *scanner {
	return &scanner{rest: strings.TrimPrefix(string(text), "\ufeff")}
}

func bareLength(s string) int {
	for i, c := range []byte(s) {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '0' || c > '9') && !strings.ContainsRune("_-+./?", rune(c)) {
			return i
		}
	}
	return len(s)
}

// nextLine moves to the next line that has tokens, if there is one.
func (s *scanner) nextLine() bool {
	for s.tokens = s.room[:0]; len(s.tokens) == 0 && s.rest != "" && s.err == nil; {
		end := strings.IndexAny(s.rest, "\r\n")
		if end < 0 {
			end = len(s.rest)
		}
		s.line++
		s.split(s.rest[:end])
		s.rest = strings.TrimPrefix(strings.TrimPrefix(s.rest[end:], "\r"), "\n")
	}
	s.room, s.summed = s.tokens, s.summed[:0]
	if len(s.tokens) == 0 || s.err != nil {
		return false
	}
	for _, t := range s.tokens {
		s.summed = append(binary.AppendUvarint(s.summed, uint64(len(t.text))), t.text...)
	}
	s.before, s.sum = s.sum, crc32.Update(s.sum, crc32.IEEETable, append(s.summed, '\n'))
	return true
}

func (s *scanner) split(line string) {
	for line = strings.TrimSpace(line); line != "" && line[0] != '#'; {
		n := bareLength(line)
		t := token{text: line[:n]}
		switch {
		case n > 0:
		case strings.IndexByte(marks, line[0]) >= 0:
			n, t = 1, token{line[:1], true}
		case line[0] == '"':
			quoted, err := strconv.QuotedPrefix(line)
			if err != nil {
				s.fail("the quoted text %.40q is not closed, or has a bad escape", line)
				return
			}
			n = len(quoted)
			t.text, _ = strconv.Unquote(quoted)
		default:
			s.fail("unexpected character at %.20q", line)
			return
		}
		s.tokens, line = append(s.tokens, t), strings.TrimSpace(line[n:])
	}
}

func (s *scanner) fail(format string, args ...any) { s.check(errs.Invalid(format, args...)) }

func (s *scanner) check(err error) {
	if err != nil && s.err == nil {
		s.err, s.tokens = err, nil
	}
}

func (s *scanner) more() bool { return s.err == nil && len(s.tokens) > 0 }

// take consumes the mark if it comes next.
func (s *scanner) take(mark string) bool {
	if !s.more() || s.tokens[0] != (token{mark, true}) {
		return false
	}
	s.tokens = s.tokens[1:]
	return true
}

func (s *scanner) expect(mark string) {
	if !s.take(mark) {
		s.miss(strconv.Quote(mark))
	}
}

// word consumes a word, which an error calls what.
func (s *scanner) word(what string) string {
	if !s.more() || s.tokens[0].mark {
		s.miss(what)
		return ""
	}
	text := s.tokens[0].text
	s.tokens = s.tokens[1:]
	return strings.Clone(text) // a name must not keep the whole text alive
}

func (s *scanner) miss(what string) {
	if s.more() {
		s.fail("expected %s, not %.40q", what, s.tokens[0].text)
	} else {
		s.fail("expected %s, but the line ends", what)
	}
}

// list calls item until the closing mark.
func (s *scanner) list(opening, closing string, item func()) {
	for s.expect(opening); s.err == nil && !s.take(closing); {
		item()
	}
}

// parsed consumes a word, and returns what parse makes of it.
func parsed[T any](s *scanner, what string, parse func(string) (T, error)) T {
	word := s.word(what)
	v, err := parse(word)
	if err != nil {
		s.fail("expected %s, not %.40q", what, word)
	}
	return v
}
