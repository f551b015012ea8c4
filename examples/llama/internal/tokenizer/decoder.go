package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

const replacement = string(utf8.RuneError)

// A sink takes the tokens of one text, and then its end.
type sink struct {
	write func(token string)
	end   func()
}

// A decoder is a step of decoding. It passes on to next as much as no later token can change.
type decoder func(next sink) sink

func (t *Tokenizer) setDecoders(all *step) error {
	if all == nil {
		t.decoders = []decoder{each(func(token string, first bool) string {
			if first {
				return token
			}
			return " " + token
		})}
	}
	// Once a step has fused the tokens, those after it must work on the text in any pieces.
	fused := false
	for _, s := range all.flatten() {
		var d decoder
		switch {
		case s.Type == "Fuse":
			fused = true
			continue
		case s.Type == "Strip" && (s.Stop != 0 || utf8.RuneCountInString(s.Content) != 1):
			return unsupported("the decoder Strip with the content %.80q and the stop %d", s.Content, s.Stop)
		case s.Type == "Strip":
			d = s.strip(fused)
		case s.Type == "Replace" && s.Pattern.String == "":
			return unsupported("the decoder Replace with the Regex %.200q", s.Pattern.Regex)
		case s.Type == "Replace" && (!fused || utf8.RuneCountInString(s.Pattern.String) == 1):
			d = each(func(token string, _ bool) string { return s.replace(token) })
		case fused:
			return unsupported("the decoder %.80q after Fuse or ByteLevel", s.Type)
		case s.Type == "ByteLevel":
			d, fused = byteLevel, true
		case s.Type == "ByteFallback":
			d = byteFallback
		case s.Type == "Metaspace":
			if err := s.completeMetaspace(); err != nil {
				return err
			}
			d = each(s.unmarkSpaces)
		default:
			return unsupported("the decoder %.80q", s.Type)
		}
		t.decoders = append(t.decoders, d)
	}
	return nil
}

func each(change func(token string, first bool) string) decoder {
	return func(next sink) sink {
		first := true
		return sink{end: next.end, write: func(token string) {
			next.write(change(token, first))
			first = false
		}}
	}
}

func (s *step) unmarkSpaces(token string, first bool) string {
	if first && s.PrependScheme != "never" {
		return strings.ReplaceAll(token, s.Replacement, "")
	}
	return strings.ReplaceAll(token, s.Replacement, " ")
}

// strip trims the start of each token, or if they are fused that of the text.
func (s *step) strip(fused bool) decoder {
	return func(next sink) sink {
		left := s.Start
		return sink{end: next.end, write: func(token string) {
			for ; left > 0 && strings.HasPrefix(token, s.Content); left-- {
				token = token[len(s.Content):]
			}
			if !fused {
				left = s.Start
			} else if token != "" {
				left = 0
			}
			next.write(token)
		}}
	}
}

// byteFallback reads tokens such as <0x0A>. It holds a run of them until the run ends,
// since one bad byte turns every byte of the run into U+FFFD.
func byteFallback(next sink) sink {
	var held []byte
	release := func() {
		if !utf8.Valid(held) {
			for range held {
				next.write(replacement)
			}
		} else if len(held) > 0 {
			next.write(string(held))
		}
		held = held[:0]
	}
	return sink{
		write: func(token string) {
			if len(token) == 6 && strings.HasPrefix(token, "<0x") && token[5] == '>' {
				if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
					held = append(held, byte(b))
					return
				}
			}
			release()
			next.write(token)
		},
		end: func() {
			release()
			next.end()
		},
	}
}

// byteLevel undoes spellBytes, and holds the start of a character until the rest comes.
func byteLevel(next sink) sink {
	var held []byte
	return sink{
		write: func(token string) {
			held = appendSpelled(held, token)
			var text []byte
			for utf8.FullRune(held) {
				r, size := utf8.DecodeRune(held)
				// One U+FFFD stands for all of a character that breaks off.
				for r == utf8.RuneError && size < len(held) && !utf8.FullRune(held[:size+1]) {
					size++
				}
				text, held = utf8.AppendRune(text, r), held[size:]
			}
			next.write(string(text))
		},
		end: func() {
			if len(held) > 0 {
				next.write(replacement)
			}
			held = nil
			next.end()
		},
	}
}

// appendSpelled takes a token as it is if it spells no bytes, as an added one may not.
func appendSpelled(bytes []byte, token string) []byte {
	before := len(bytes)
	for _, r := range token {
		b, ok := byteOf[r]
		if !ok {
			return append(bytes[:before], token...)
		}
		bytes = append(bytes, b)
	}
	return bytes
}
