package release

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var (
	pathLike = regexp.MustCompile(`^[\w.*/-]+$`)
	// A passage is a paragraph, an item of a list or a row of a table.
	passageStart = regexp.MustCompile(`\n(\n|\||- |\d+\. )`)
)

// A word in code is a path if it starts with one of the repository's folders, or ends
// in a slash or in .go. A Go file that is named alone lies beside the last path of its
// passage, if there is one.
func TestTheManualsPathsExist(t *testing.T) {
	testenv.Slow(t)
	repo := os.DirFS(root)
	exists := func(patterns ...string) bool {
		for _, pattern := range patterns {
			if found, _ := fs.Glob(repo, pattern); len(found) > 0 {
				return true
			}
		}
		return false
	}
	paths := 0
	for _, page := range pages(t) {
		text := goBlock.ReplaceAllString(read(t, page), "")
		for _, block := range anyBlock.FindAllString(text, -1) {
			text = strings.Replace(text, block, "`"+strings.Join(strings.Fields(strings.Trim(block, "` ")), " ")+"`", 1)
		}
		for _, passage := range passageStart.Split(text, -1) {
			folder := ""
			for _, span := range code.FindAllString(passage, -1) {
				for word := range strings.FieldsSeq(strings.Trim(span, "`")) {
					name := path.Clean(strings.TrimSuffix(word, "/..."))
					first, _, _ := strings.Cut(name, "/")
					isGo := path.Ext(name) == ".go"
					switch {
					case !pathLike.MatchString(word) || first == "bin" || path.IsAbs(word):
					case strings.Contains(word, "/") && (isGo || strings.HasSuffix(word, "/") || exists(first+"/*")):
						paths++
						if folder = name; path.Ext(name) != "" {
							folder = path.Dir(name)
						}
						if !exists(name) {
							t.Errorf("%s names %s, which does not exist", page, word)
						}
					case isGo && folder != "" && !exists(path.Join(folder, name)):
						t.Errorf("%s names %s, which is not in %s", page, name, folder)
					case isGo && !exists(name, "*/"+name, "*/*/"+name, "*/*/*/"+name, "*/*/*/*/"+name):
						t.Errorf("%s names %s, which is in no folder", page, name)
					}
				}
			}
		}
	}
	if paths == 0 {
		t.Error("found no path in the manual")
	}
}
