package main

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/troupe-engine/troupe/examples/llama/internal/tokenizer"
)

// A codec turns text into a model's ids and back. Without a tokenizer it takes no text, and
// writes each id in decimal, after a space.
type codec struct {
	tokenizer *tokenizer.Tokenizer
	start     *int
}

func loadCodec(dir string, c *config) (codec, error) {
	t, err := tokenizer.Load(filepath.Join(dir, "tokenizer.json"))
	return codec{t, c.Start}, err
}

func (c codec) encode(text string) ([]int, error) {
	if c.tokenizer == nil {
		return nil, errors.New("the model has no tokenizer.json, so the prompt must be ids")
	}
	ids, err := c.tokenizer.Encode(text)
	if len(ids) == 0 && c.start != nil {
		ids = []int{*c.start}
	}
	return ids, err
}

// A continuation is the text that follows a prompt.
type continuation struct {
	stream *tokenizer.Stream
	prompt string // as text
	held   string // what the stream has yet to give of that
}

func (c codec) after(prompt []int) *continuation {
	if c.tokenizer == nil {
		t := new(continuation)
		var text strings.Builder
		for _, id := range prompt {
			text.WriteString(t.next(id))
		}
		t.prompt = text.String()
		return t
	}
	t := &continuation{stream: c.tokenizer.NewStream(), prompt: c.tokenizer.Decode(prompt)}
	t.held = t.prompt
	for _, id := range prompt {
		t.next(id)
	}
	return t
}

// next returns the text that id settles, in whole characters.
func (t *continuation) next(id int) string {
	if t.stream == nil {
		return " " + strconv.Itoa(id)
	}
	return t.pastPrompt(t.stream.Next(id))
}

func (t *continuation) flush() string {
	if t.stream == nil {
		return ""
	}
	return t.pastPrompt(t.stream.Flush())
}

func (t *continuation) pastPrompt(text string) string {
	if rest, within := strings.CutPrefix(t.held, text); within {
		t.held = rest
		return ""
	}
	text, t.held = strings.TrimPrefix(text, t.held), ""
	return text
}

// A stopper ends a text just before the first of some strings.
type stopper struct {
	stops   []string
	held    string // it may turn out to begin one
	stopped bool
}

// pass takes more of the text, and returns what is now known to come before any stop.
func (s *stopper) pass(text string) string {
	text = s.held + text
	end := len(text)
	for _, stop := range s.stops {
		if i := strings.Index(text, stop); i >= 0 {
			end, s.stopped = min(end, i), true
		}
	}
	if s.stopped {
		s.held = ""
		return text[:end]
	}
	for _, stop := range s.stops {
		for i := max(len(text)-len(stop), 0); i < end; i++ {
			if strings.HasPrefix(stop, text[i:]) {
				end = i
			}
		}
	}
	s.held = text[end:]
	return text[:end]
}
