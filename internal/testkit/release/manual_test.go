package release

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/troupe-engine/troupe/internal/testkit/testenv"
)

var (
	goBlock     = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```$")
	code        = regexp.MustCompile("(?ms)^ *```.*?^ *```$|`[^`\n]*`")
	anyBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func pages(t *testing.T) []string {
	found, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if len(found) == 0 {
		t.Fatal("docs/ has no pages")
	}
	return append(found, filepath.Join(root, "README.md"))
}

// A block is a whole file, or statements that may use what testdata/context.go
// declares, and may leave a variable unused. A piece of the engine's own code, which
// cannot compile alone, is fenced as "go internal" and left out.
func TestTheManualsCodeCompiles(t *testing.T) {
	testenv.Slow(t)
	context := read(t, "testdata/context.go")
	fset := token.NewFileSet()
	packages := importsOf(t, fset, context)
	blocks := 0
	for _, page := range pages(t) {
		text := read(t, page)
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			blocks++
			block := text[at[2]:at[3]]
			source := fmt.Sprintf("//line %s:%d\n%s", page, 1+strings.Count(text[:at[2]], "\n"), block)
			fragment := !strings.HasPrefix(block, "package ")
			if fragment {
				_, locals, _ := strings.Cut(context, "// "+filepath.Base(page)+": ")
				locals, _, _ = strings.Cut(locals, "\n")
				source = fmt.Sprintf("%s\nfunc _() error {\n%s\n{\n%s}\nreturn nil\n}", context, locals, source)
			}
			file, err := parser.ParseFile(fset, "", source, 0)
			if err != nil {
				t.Error(err)
				continue
			}
			config := types.Config{Importer: packages, Error: func(err error) {
				if text := err.Error(); !fragment || !strings.Contains(text, "and not used") {
					t.Error(text)
				}
			}}
			config.Check("manual", fset, []*ast.File{file}, nil)
		}
	}
	if blocks == 0 {
		t.Error("found no Go in the manual")
	}
}

// importsOf gives the compiler's view of the packages that source imports.
func importsOf(t *testing.T, fset *token.FileSet, source string) types.Importer {
	file, err := parser.ParseFile(fset, "context.go", source, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	dependOn(t, paths...)
	flags := []string{testenv.RaceFlag, "-export", "-f", "{{.ImportPath}} {{.Export}}"}
	exports := map[string]string{}
	for _, line := range list(t, append(flags, paths...)...) {
		path, export, _ := strings.Cut(line, " ")
		exports[path] = export
	}
	return importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("add %q to testdata/context.go", path)
		}
		return os.Open(exports[path])
	})
}

func TestTheManualsLinksResolve(t *testing.T) {
	found := map[string][]string{}
	anchorsOf := func(page string) []string {
		if found[page] == nil {
			found[page] = anchors(read(t, page))
		}
		return found[page]
	}
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target := page
			path, anchor, _ := strings.Cut(match[1], "#")
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(target), anchor) {
				t.Errorf("%s: %s has no heading %q", page, target, anchor)
			}
		}
	}
}

func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(anyBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := read(t, filepath.Join(root, "README.md"))
	for _, page := range pages(t) {
		if name := filepath.Base(page); name != "README.md" && !strings.Contains(readme, "](docs/"+name+") |") {
			t.Errorf("the README's table lacks %s", name)
		}
	}
}
