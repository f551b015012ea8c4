package tokenizer

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var given = flag.String("tokenizer", "", "also compare this tokenizer.json with Python")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(testenv.Exit)) }

func TestAgreesWithPython(t *testing.T) {
	python := cmp.Or(os.Getenv("TROUPE_TEST_PYTHON"), "python3")
	if exec.Command(python, "-c", "import tokenizers").Run() != nil && os.Getenv("CI") == "" {
		t.Skip("to run this test, install Python with tokenizers, as python3 or $TROUPE_TEST_PYTHON")
	}
	dir := t.TempDir()
	peer := exec.Command(python, "testdata/peer.py", dir)
	if *given != "" {
		peer.Args = append(peer.Args, *given)
	}
	if out, err := peer.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if len(files) == 0 {
		t.Fatal("Python wrote no tokenizer")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) { compare(t, file) })
	}
}

func compare(t *testing.T, file string) {
	tok, err := Load(file)
	if err != nil {
		t.Fatal(err)
	}
	var want struct {
		Size  int
		Cases []struct {
			Text    *string
			IDs     []int
			Decoded string
		}
	}
	text, _ := os.ReadFile(strings.TrimSuffix(file, "json") + "cases")
	if err := json.Unmarshal(text, &want); err != nil || len(want.Cases) == 0 || tok.size != want.Size {
		t.Fatalf("%d cases, %v; the size is %d, want %d", len(want.Cases), err, tok.size, want.Size)
	}
	for _, c := range want.Cases {
		if c.Text != nil {
			if got, err := tok.Encode(*c.Text); err != nil || !slices.Equal(got, c.IDs) {
				t.Fatalf("%q gave %v, %v, want %v", *c.Text, got, err, c.IDs)
			}
		}
		if got, parts := tok.Decode(c.IDs), stream(tok, c.IDs); got != c.Decoded || strings.Join(parts, "") != got {
			t.Fatalf("%v gave %q, and as a stream %q, want %q", c.IDs, got, parts, c.Decoded)
		} else if slices.ContainsFunc(parts, func(part string) bool { return !utf8.ValidString(part) }) {
			t.Fatalf("the stream %q splits a character", parts)
		}
	}
}

func stream(tok *Tokenizer, ids []int) (parts []string) {
	s := tok.NewStream()
	for _, id := range ids {
		parts = append(parts, s.Next(id))
	}
	return append(parts, s.Flush())
}

// small returns a file with more settings, in the model and beside it. A later key wins.
func small(model, rest string) []byte {
	return fmt.Appendf(nil, `{"model": {"type": "BPE", "merges": ["a a", ["aa", "aa"]],
		"vocab": {"a": 0, "aa": 1, "aaaa": 2, "Ġ": 3, "Ã": 4, "©": 5, "<0xC3>": 6, "<0xA9>": 7}%s}%s}`, model, rest)
}

func mustParse(t *testing.T, file []byte) *Tokenizer {
	t.Helper()
	tok, err := parse(file)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func says(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one that says %q", err, part)
	}
}

func TestAStreamGivesTextAsSoonAsItIsSettled(t *testing.T) {
	for decoder, c := range map[string]struct {
		ids  []int
		want []string
	}{
		"ByteLevel":    {[]int{0, 4, 5, 3, 4}, []string{"a", "", "é", " ", "", "\ufffd"}},
		"ByteFallback": {[]int{0, 6, 7, 0, -1, 6}, []string{"a", "", "", "éa", "", "", "\ufffd"}},
	} {
		if got := stream(mustParse(t, small("", `, "decoder": {"type": "`+decoder+`"}`)), c.ids); !slices.Equal(got, c.want) {
			t.Errorf("%s gave %q, want %q", decoder, got, c.want)
		}
	}
}

var refused = map[string][]byte{
	`model type "Unigram"`:      []byte(`{"model": {"type": "Unigram", "vocab": [["a", -1.5]]}}`),
	"dropout":                   small(`, "dropout": 0.1`, ""),
	"continuing_subword_prefix": small(`, "continuing_subword_prefix": "##"`, ""),
	"end_of_word_suffix":        small(`, "end_of_word_suffix": "</w>"`, ""),
	`unk_token "?"`:             small(`, "unk_token": "?"`, ""),
	`merge 0: "aaa" is not`:     small(`, "merges": ["a aa"]`, ""),
	"not a pair":                small(`, "merges": [["a"]]`, ""),
	"has the id -1":             small(`, "vocab": {"a": -1}`, ""),
	"both have the id 0":        small(`, "vocab": {"a": 0, "b": 0}, "merges": []`, ""),
	`normalizer "NFC"`:          small("", `, "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}]}`),
	`Regex " +"`:                small("", `, "normalizer": {"type": "Replace", "pattern": {"Regex": " +"}}`),
	`pre_tokenizer "Bert"`:      small("", `, "pre_tokenizer": {"type": "Bert"}`),
	`pattern "(a+)+b"`:          small("", `, "pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a+)+b"}}`),
	`prepend_scheme "last"`:     small("", `, "pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "last"}`),
	`post_processor "Roberta"`:  small("", `, "post_processor": {"type": "Roberta"}`),
	`gives "<s>" the ids []`:    small("", `, "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}]}`),
	`decoder "CTC"`:             small("", `, "decoder": {"type": "CTC"}`),
	"the stop 1":                small("", `, "decoder": {"type": "Strip", "content": " ", "stop": 1}`),
	"single_word":               small("", `, "added_tokens": [{"content": "b", "single_word": true}]`),
	"padding":                   small("", `, "padding": {"strategy": {"Fixed": 8}}`),
	`no "model"`:                []byte(`{"model_type": "llama"}`),
	"not the JSON":              small("", "")[:40],
	"not UTF-8":                 small("", ", \"\xe9\": 1"),
	"Git LFS":                   []byte("version https://git-lfs.github.com/spec/v1\n"),
	"HTML":                      []byte("\n<!DOCTYPE html>"),
}

func TestWhatIsLackingOrWrongIsRefusedByName(t *testing.T) {
	for name, file := range refused {
		_, err := parse(file)
		says(t, err, name)
	}
	tok := mustParse(t, small("", `, "truncation": {"max_length": 1}, "padding": {"strategy": "BatchLongest"}`))
	_, err := tok.Encode("aaa")
	says(t, err, "truncation to 1")
	_, err = tok.Encode("a\ufffd\xc3")
	says(t, err, "not UTF-8: byte 4 is 0xc3")
}

// If time grew with the square of the length, these would not end.
func TestLongRunsEncode(t *testing.T) {
	testenv.Slow(t)
	const n = 1 << 18
	steps := []string{"null", `{"type": "ByteLevel", "add_prefix_space": false}`, `{"type": "Digits"}`}
	for pattern := range patterns {
		steps = append(steps, fmt.Sprintf(`{"type": "Split", "behavior": "Isolated", "pattern": {"Regex": %q}}`, pattern))
	}
	text := strings.Repeat(" ", n) + "." + strings.Repeat("a", n/4) + strings.Repeat("1", n)
	for _, step := range steps {
		ids, err := mustParse(t, small("", `, "pre_tokenizer": `+step)).Encode(text)
		if ids = slices.DeleteFunc(ids, func(id int) bool { return id == 3 }); err != nil || !slices.Equal(ids, slices.Repeat([]int{2}, n/16)) {
			t.Errorf("%s gave %d ids, %v", step, len(ids), err)
		}
	}
}

func FuzzTokenizer(f *testing.F) {
	for _, file := range refused {
		f.Add(file, "a")
	}
	f.Add(small(`, "byte_fallback": true`, `, "pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"},
		"added_tokens": [{"content": "b", "lstrip": true, "rstrip": true}, {"content": " c"}]`), "aaa é's b  c\n12")
	f.Fuzz(func(t *testing.T, file []byte, text string) {
		tok, err := parse(file)
		if err != nil {
			return
		}
		ids, _ := tok.Encode(text)
		if slices.ContainsFunc(ids, func(id int) bool { return id < 0 || id >= tok.size }) || !utf8.ValidString(tok.Decode(ids)) {
			t.Errorf("got %v of %d, which decode to %q", ids, tok.size, tok.Decode(ids))
		}
	})
}
