package checkpoint

import (
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var errJSON = damaged("it is JSON, not safetensors")

// lookalikes are what people find under a model file's name, by how they start.
var lookalikes = []struct{ start, is string }{
	{"version https://git-lfs", `a Git LFS pointer, not safetensors: fetch the file with "git lfs pull"`},
	{"/annex/objects/", `a git-annex pointer, not safetensors: fetch the file with "git annex get"`},
	{"PK\x03\x04", "a zip archive, as torch.save writes, not safetensors: convert it with Python's safetensors.torch.save_file"},
	{"\x80\x02\x8a\x0a", "a Python pickle, as an old torch.save writes, not safetensors: convert it with Python's safetensors.torch.save_file"},
	{"GGUF", "a GGUF file, not safetensors"},
	{"\x1f\x8b\x08", "compressed with gzip, not safetensors: unpack it"},
}

// sniffBytes leaves room for spaces before a text's first sign.
const sniffBytes = 512

// sniff says what a file with no valid header is, if its first word and what follows tell.
func sniff(word, rest []byte) error {
	start := string(withoutBOM(slices.Concat(word, rest[:min(len(rest), sniffBytes)])))
	for _, other := range lookalikes {
		if strings.HasPrefix(start, other.start) {
			return damaged("it is %s", other.is)
		}
	}
	switch text := strings.TrimSpace(start); {
	case strings.ContainsFunc(start[:min(len(start), lengthBytes)], isBinary): // as a header's length is
		return nil
	case strings.HasPrefix(text, "{"):
		return errJSON
	case strings.HasPrefix(text, "<"):
		return damaged("it is an HTML or XML page, not safetensors: the download failed, or its address was that of a page about the file")
	case !strings.ContainsFunc(text, isBinary) && strings.ToValidUTF8(text, "") != "":
		return damaged("it is text that starts with %.40q, and neither safetensors nor an index of shards", text)
	}
	return nil
}

func isBinary(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\r\n", r) }

// withoutBOM gives UTF-8 for text that starts with a byte order mark.
func withoutBOM(text []byte) []byte {
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // what is malformed is replaced
	return text
}
