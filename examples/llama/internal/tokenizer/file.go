package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFile is several times the size of the largest vocabularies in use.
const maxFile = 256 << 20

// Load reads a tokenizer.json.
func Load(path string) (*Tokenizer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxFile+1))
	if err != nil {
		return nil, err
	}
	t, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// A file is the JSON of a tokenizer.
type file struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *step
	PreTokenizer  *step `json:"pre_tokenizer"`
	Model         *modelFile
	PostProcessor *step `json:"post_processor"`
	Decoder       *step
	Truncation    *struct {
		MaxLength int `json:"max_length"`
	}
	Padding *struct {
		Strategy any
		Multiple int `json:"pad_to_multiple_of"`
	}
}

// A step is a normalizer, a pre-tokenizer, a post-processor or a decoder. Its type
// says which of the other fields it has.
type step struct {
	Type string

	Normalizers, PreTokenizers, Processors, Decoders []*step // Sequence

	Prepend string
	Pattern struct{ String, Regex string } // Replace, Split
	Content string                         // Replace, Strip

	Behavior string // Split
	Invert   bool

	AddPrefixSpace   *bool `json:"add_prefix_space"` // ByteLevel, and Metaspace in old files
	UseRegex         *bool `json:"use_regex"`
	IndividualDigits bool  `json:"individual_digits"`

	Replacement   string // Metaspace
	PrependScheme string `json:"prepend_scheme"`
	Split         *bool

	Start, Stop int // Strip

	Single        []struct{ Sequence, SpecialToken *struct{ ID string } } // TemplateProcessing
	SpecialTokens map[string]struct{ IDs []int }                          `json:"special_tokens"`
}

// flatten lists the steps that s stands for, with no Sequence among them.
func (s *step) flatten() (steps []*step) {
	switch {
	case s == nil:
		return nil
	case s.Type != "Sequence":
		return []*step{s}
	}
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders) {
		steps = append(steps, inner.flatten()...)
	}
	return steps
}

// on reads a setting that is on unless the file says otherwise.
func on(setting *bool) bool { return setting == nil || *setting }

func unsupported(format string, args ...any) error {
	return fmt.Errorf(format+" is not supported", args...)
}

func parse(text []byte) (*Tokenizer, error) {
	var f file
	switch start := string(text[:min(len(text), 40)]); {
	case len(text) > maxFile:
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", maxFile)
	case strings.HasPrefix(start, "version https://git-lfs"):
		return nil, errors.New(`it is a Git LFS pointer, and not the file itself: run "git lfs pull"`)
	case strings.HasPrefix(strings.TrimSpace(start), "<"):
		return nil, errors.New("it is an HTML page, and not the file itself: download it again")
	}
	if err := checkUTF8(string(text)); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &f); err != nil {
		return nil, fmt.Errorf("it is not the JSON of a tokenizer: %w", err)
	}
	if f.Model == nil {
		return nil, errors.New(`it has no "model", so it is not a tokenizer.json`)
	}
	model, err := newBPE(f.Model)
	if err != nil {
		return nil, err
	}
	t := &Tokenizer{model: model, maxLength: math.MaxInt, texts: map[int]string{}}
	for token, id := range model.vocab {
		if other, taken := t.texts[id]; taken {
			return nil, fmt.Errorf("the tokens %.80q and %.80q both have the id %d", min(token, other), max(token, other), id)
		}
		t.texts[id], t.size = token, max(t.size, id+1)
	}
	if f.Truncation != nil {
		t.maxLength = f.Truncation.MaxLength
	}
	if p := f.Padding; p != nil && (p.Strategy != "BatchLongest" || p.Multiple > 1) { // one text is its own longest
		return nil, unsupported("padding")
	}
	err = errors.Join(t.setNormalizers(f.Normalizer), t.setPreTokenizers(f.PreTokenizer),
		t.addTokens(f.AddedTokens), t.setTemplate(f.PostProcessor), t.setDecoders(f.Decoder))
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Tokenizer) setNormalizers(all *step) error {
	for _, s := range all.flatten() {
		switch s.Type {
		case "Prepend":
			t.normalizers = append(t.normalizers, func(text string) string {
				if text == "" {
					return ""
				}
				return s.Prepend + text
			})
		case "Replace":
			if s.Pattern.String == "" {
				return unsupported("the normalizer Replace with the Regex %.200q", s.Pattern.Regex)
			}
			t.normalizers = append(t.normalizers, s.replace)
		default:
			return unsupported("the normalizer %.80q", s.Type)
		}
	}
	return nil
}

func (s *step) replace(text string) string {
	return strings.ReplaceAll(text, s.Pattern.String, s.Content)
}

func (t *Tokenizer) setTemplate(all *step) error {
	templates := slices.DeleteFunc(all.flatten(), func(s *step) bool { return s.Type == "ByteLevel" }) // it changes no id
	for i, s := range templates {
		if s.Type != "TemplateProcessing" {
			return unsupported("the post_processor %.80q", s.Type)
		} else if i > 0 {
			return unsupported("a second post_processor TemplateProcessing")
		}
		side, texts := &t.before, 0
		for _, item := range s.Single {
			if item.SpecialToken == nil {
				side, texts = &t.after, texts+1
				continue
			}
			ids := s.SpecialTokens[item.SpecialToken.ID].IDs
			if len(ids) == 0 || slices.Min(ids) < 0 || slices.Max(ids) >= t.size {
				return fmt.Errorf("the post_processor gives %.80q the ids %v, and there are %d tokens", item.SpecialToken.ID, ids, t.size)
			}
			*side = append(*side, ids...)
		}
		if texts != 1 {
			return unsupported("a post_processor whose template has the text %d times", texts)
		}
	}
	return nil
}
